"""The page of `pctl report`: one file, with no script and nothing to fetch."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from pctl.scheduler.outputs.report import Section
from pctl.shared.plain_text import plain
from pctl.shared.records.model import LEAK_NOTE
from pctl.shared.spans.marking import stretches
from pctl.shared.stats.intervals import RESAMPLES
lazy from pctl.cli.page import charts

HEADLINE = {"hierarchical_f1": "Hierarchical F1", "micro_f1": "Micro F1", "macro_f1": "Macro F1"}


def render(sections: Sequence[Section], thumbnails: Mapping[str, str]) -> str:
    """`thumbnails` has a data URI for each picture, by its hash."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "score": "{:.3f}".format,
        "signed": lambda value: f"{value:+z.3f}".replace("-", "\N{MINUS SIGN}"),
        "number": "{:,}".format,
        "percent": lambda share: "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}",
    }
    environment.globals |= {
        "charts": charts,
        "stretches": stretches,
        "HEADLINE": HEADLINE,
        "LEAK_NOTE": LEAK_NOTE,
        "RESAMPLES": RESAMPLES,
    }
    return environment.get_template("page.html").render(sections=sections, thumbnails=thumbnails)


def _visible(value: object) -> object:
    """Control and direction codes are spelt out, so that no text can hide or reorder what stands beside it."""
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value
