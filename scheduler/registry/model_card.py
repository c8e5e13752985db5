"""The page that goes with an exported model."""

import re
from collections.abc import Iterable

from pctl.scheduler.registry.findings import remarks, score_tables
from pctl.shared.plain_text import plain
from pctl.shared.records.model import LEAK_NOTE, Model

_IN_PCTL = """\
## Use

`pctl models import FOLDER --name NAME` takes the model back, and `pctl.load(NAME).predict(texts)` scores with it.
A label is a guess about a text's wording. It says nothing of whether the text is true.
"""
_IN_TRANSFORMERS = r"""
Each `member-N` folder is a transformers classifier, whose tokenizer prepares a text as in training. Run in this folder,
these lines give pctl's scores. They cut off a text that is too long for a member, where pctl reads it in windows.

```python
import json, unicodedata
from transformers import pipeline

with open("pctl-model.json", encoding="utf-8") as file:
    weights = [member["weight"] for member in json.load(file)["members"]]
members = [pipeline("text-classification", f"member-{n + 1}", trust_remote_code=True) for n in range(len(weights))]

def scores(text):
    text = unicodedata.normalize("NFC", text.replace("\\n", "\n")).strip()
    vote = {}
    for member, weight in zip(members, weights):
        for each in member(text, top_k=None, truncation=True):
            vote[each["label"]] = vote.get(each["label"], 0) + each["score"] * weight / sum(weights)
    return vote
```

Only a member that pools its tokens needs `trust_remote_code`, for the few lines of its `token_pooling.py`. It is a
token classifier whose logits go through `logsumexp`, so `AutoModelForSequenceClassification` is wrong for it.
"""


def model_card(model: Model, only_classifiers: bool) -> str:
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
        _IN_PCTL,
        _IN_TRANSFORMERS * only_classifiers,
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
    """A user's names stay text, not Markdown, HTML or a terminal's control codes."""
    return re.sub(r"([\\`*_\[\]<>|&~#])", r"\\\1", plain(" ".join(text.split())))
