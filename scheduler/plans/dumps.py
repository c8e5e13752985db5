"""Opening the dumps that a command names."""

from collections.abc import Sequence
from pathlib import Path

from pctl.scheduler.plans.graph import Graph
from pctl.shared.tables.columns import Columns
from pctl.shared.tables.formats.source import Source
from pctl.shared.tables.sources import open_sources


def open_dumps(graph: Graph, dumps: Sequence[str], columns: Columns) -> list[Source]:
    return [source for dump in dumps for source in open_sources(graph.local(dump), columns, or_pictures=True)]


def dumps_title(dumps: Sequence[str]) -> str:
    return Path(dumps[0]).name + (f" and {len(dumps) - 1} more" if len(dumps) > 1 else "")
