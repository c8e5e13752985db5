"""The page that goes with an exported model."""

import re
from collections.abc import Iterable

from pctl.scheduler.registry.findings import remarks, score_tables
from pctl.shared.records.model import LEAK_NOTE, Model

_USE = """\
Each `member-N` folder is a standard transformers classifier, or holds a T5's peft adapters. Its `pctl.json` says how to
prepare a text for it: `lowercase`, and `collapse_whitespace` to single spaces. Take the sigmoid of each member's
logits, and the weighted mean over the members. Where `pooling` is `tokens`, the folder is a token classifier, and its
logits are the `logsumexp` over a text's tokens. `pctl models import FOLDER --name NAME` takes the model back.

A label is a guess about a text's wording. It says nothing of whether the text is true, and no picture is seen.
"""


def model_card(model: Model) -> str:
    reads = "English" if model.reads == "english" else "any language that its members know"
    members = [(f"member-{place}", member.title, member.weight) for place, member in enumerate(model.members, 1)]
    labels = [
        (name, str(threshold), label.meaning)
        for (name, label), threshold in zip(model.labels.labels.items(), model.label_thresholds, strict=True)
    ]
    sections = [
        f"# {_text(model.reference)}",
        f"A soft vote that labels short texts in {reads}. It {model.in_words()}.",
        _text(" ".join(remarks(model))),
        _USE,
        _table("Members", ["Folder", "Member", "Weight"], members),
        *(
            _table(f"Scores on {rows}", ["Scored", "Hierarchical F1", "Micro F1", "Macro F1"], lines)
            for rows, lines in score_tables(model).items()
        ),
        LEAK_NOTE * model.leaky,
        _table("Data", ["Role", "File", "Rows", "SHA-256"], [file.model_dump().values() for file in model.data]),
        _table("Labels", ["Label", "Threshold", "Meaning"], labels),
    ]
    return "\n\n".join(section.strip() for section in sections if section) + "\n"


def _table(title: str, header: list[str], rows: Iterable[Iterable[object]]) -> str:
    cells = [[f"{cell:.3f}" if isinstance(cell, float) else _text(str(cell)) for cell in row] for row in rows]
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *cells)]
    return "\n".join([f"## {title}", "", *lines]) if cells else ""


def _text(text: str) -> str:
    """A user's names stay text, not Markdown or HTML."""
    return re.sub(r"([\\`*_\[\]<>|&~#])", r"\\\1", " ".join(text.split()))
