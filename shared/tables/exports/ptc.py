"""The Propaganda Techniques Corpus as it is distributed: articles with one sentence a line, and files of spans."""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from pctl.shared.errors import InputError
from pctl.shared.tables.columns import Header
from pctl.shared.tables.containers.files import File
from pctl.shared.tables.formats.source import Row, Source
from pctl.shared.tables.formats.text import NOT_UTF8, TextFile, has_bad_bytes

_ARTICLE = re.compile(r"(?:^|/)article(\d+)\.txt$")
_SPAN_FILE = re.compile(r"(?:^|/)(?:article(\d+))?[^/]*\.labels(?:\.tsv)?$")
_SPAN = re.compile(r"(\d+)\t([^\t]+)\t(\d+)\t(\d+)\s*")
_WITHOUT_TECHNIQUE = re.compile(r"\s*|\d+\t(\?\t)?\d+\t\d+\s*|\d+\t\d+\t[\w-]+\s*")
"""The lines of the tasks that only find spans or sentences."""

Spans = dict[tuple[int, int, str], None]


def ptc_sources(files: Sequence[File]) -> list[Source]:
    """One for each labelled article, or none if these are not the corpus's files. A sentence's id is ARTICLE-LINE."""
    articles = {found[1]: file for file in files if (found := _ARTICLE.search(file.name))}
    spans = _spans(files) if articles else {}
    if missing := spans.keys() - articles.keys():
        raise InputError(
            f"The spans beside {next(iter(articles.values()))} name article{min(missing)}.txt, which is missing."
        )
    return [_source(number, file, spans[number]) for number, file in articles.items() if number in spans]


def _spans(files: Sequence[File]) -> dict[str, Spans]:
    """The corpus has each span twice: in its article's file, and in one file of them all."""
    spans: dict[str, Spans] = defaultdict(dict)
    for file in files:
        if not (name := _SPAN_FILE.search(file.name)):
            continue
        lines = list(TextFile(file).lines())
        if name[1] and not lines and not re.search(r"\bSI\b", file.name, re.IGNORECASE):
            spans.setdefault(name[1], {})  # An article without propaganda.
        for number, line in lines:
            if _WITHOUT_TECHNIQUE.fullmatch(line):
                continue
            if not (span := _SPAN.fullmatch(line)):
                raise InputError(f"{file}, line {number} is not an article's number, a technique, a start and an end.")
            spans[span[1]][int(span[3]), int(span[4]), span[2]] = None
    return spans


def _source(article: str, file: File, spans: Spans) -> Source:
    def rows(names: Sequence[str]) -> Iterator[Row]:
        with file.open() as stream:
            end = int(stream.read(3) == codecs.BOM_UTF8)  # Offsets count a byte order mark too.
        for number, line in TextFile(file).lines():
            # Offsets count one character for a line break, however a copy of the corpus spells it.
            text = line.rstrip("\r\n")
            start, end = end, end + len(text) + 1
            touching = [
                [max(first - start, 0), min(last - start, len(text)), name]
                for first, last, name in sorted(spans)
                if first < start + len(text) and last > start
            ]
            if text.strip():
                row = {"id": f"{article}-{number - 1}", "text": text, "labels": touching}
                yield number, [row[name] for name in names], NOT_UTF8 if has_bad_bytes(line) else None

    return Source(Header(file, ["id", "text", "labels"]), "plain text", "line", rows, export="PTC article")
