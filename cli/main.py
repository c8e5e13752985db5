"""The entry point. A command's module is imported only when it is called, so that `pctl status` starts at once."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from pctl.cli.context import Context, example
from pctl.cli.terminal import say
from pctl.shared.errors import InputError, PctlError
from pctl.shared.plain_text import plain

_MODULES = {
    "inspect": "inspect",
    "submit": "submit.group",
    "status": "jobs.status",
    "logs": "jobs.logs",
    "wait": "jobs.wait",
    "cancel": "jobs.cancel",
    "retry": "jobs.retry",
    "results": "jobs.results",
    "report": "jobs.report",
    "evaluate": "evaluate",
    "predict": "predict",
    "models": "models",
    "worker": "cluster.worker",
    "doctor": "cluster.doctor",
    "gc": "cluster.gc",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in ("train", "score", "ocr", "augment", "vote", "distill") and not ctx.resilient_parsing:
            ctx.fail(f"That is `pctl submit {cmd_name}`.")
        if cmd_name == "submit":
            ctx.ensure_object(Context).submitting = []
        return getattr(import_module(f"pctl.cli.{_MODULES[cmd_name]}"), cmd_name) if cmd_name in _MODULES else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _exiting_on_signals():
                return super().invoke(ctx)
        except KeyboardInterrupt:
            _tell_what_was_queued(ctx.ensure_object(Context))
            sys.exit(130)
        except BrokenPipeError:
            raise
        except (PctlError, OSError) as error:
            settings = vars(ctx.ensure_object(Context)).get("settings")
            say(f"Error: {settings.mask(str(error)) if settings else error}", err=True)
            sys.exit(2 if isinstance(error, InputError) else 1)


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """Left to itself, Python dies of these without cleaning up, and leaves half-written files."""
    numbers = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) is signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _tell_what_was_queued(context: Context) -> None:
    if context.submitting is None:
        return
    queued = [job_id for job_id in context.submitting if context.store.get(f"jobs/{job_id}")]
    for job_id in queued:
        say(f"Job {job_id} was queued. `pctl wait {job_id}` runs it to its end, and `pctl cancel` stops it.", err=True)
    if not queued:
        say("Interrupted. No job was queued.", err=True)


class _PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return plain(super().format(record))


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=example(
        "pctl submit train --train train.json --dev dev.json --name memes --wait",
        "pctl submit score dump.csv --model memes --out scored.csv",
    ),
)
@click.version_option(package_name="pctl")
@click.pass_context
def main(context: click.Context) -> None:
    """Find persuasion techniques in meme texts.

    Everything is kept in PCTL_STORE, a folder or s3://bucket/prefix. With PCTL_BROKER set, tasks go to the cluster's
    workers. Without it, they run on this machine in the background.
    """
    context.ensure_object(Context)
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainFormatter())
    logging.getLogger("pctl").handlers = [handler]
    logging.getLogger("kombu").addHandler(logging.NullHandler())  # What it would print, our own errors say.
