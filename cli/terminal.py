"""Printing. File names, labels and causes come from users, so none of it is ever taken as markup or control codes."""

import json
import sys
from collections.abc import Iterable
from typing import Any

import click
from pydantic_core import to_jsonable_python
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from pctl.shared.errors import InputError
from pctl.shared.plain_text import plain

_COLOURS = {"done": "green", "ok": "green", "running": "cyan", "failed": "red", "cancelled": "yellow"}


def console(*, err: bool = False) -> Console:
    """In a pipe or a file, nothing is folded."""
    made = Console(stderr=err, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = 1000
    return made


def say(text: str, *, err: bool = False) -> None:
    click.echo(plain(text), err=err)


def confirm(question: str, *, yes: bool) -> bool:
    if not yes and not sys.stdin.isatty():
        raise InputError("Nothing was changed, because there is no terminal to ask on. Add --yes to go ahead.")
    return yes or click.confirm(question, err=True)


def print_json(value: Any) -> None:
    click.echo(json.dumps(to_jsonable_python(value)))


def table(headers: Iterable[str], rows: Iterable[Iterable[object]]) -> Table:
    """A header that starts with `>` is of numbers, and one that starts with `~` may be folded to fit."""
    columns = [
        Column(
            name.lstrip(">~"), justify="right" if name[:1] == ">" else "left", no_wrap=name[:1] != "~", overflow="fold"
        )
        for name in headers
    ]
    made = Table(*columns, box=None, pad_edge=False, show_header=any(column.header for column in columns))
    for row in rows:
        made.add_row(*map(_cell, row))
    return made


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60} h {minutes % 60:02} min"
        if minutes >= 60
        else f"{minutes} min {rest:02} s"
        if minutes
        else f"{rest} s"
    )


def _cell(value: object) -> Text:
    if isinstance(value, float):
        return Text(f"{value:.3f}")
    text = f"{value:,}" if type(value) is int else "" if value is None else plain(str(value))
    return Text(text, style=_COLOURS.get(text, ""))
