"""Making an exported classifier give pctl's scores in plain transformers. pctl's own scores stay as they are."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pctl.shared.records.member import MemberCard

_PIPELINE = "token_pooling"
_LOWERCASE = [
    # Python's `lower` knows that a sigma at a word's end has a form of its own, and `Lowercase` does not.
    {"type": "Replace", "pattern": {"Regex": r"(?<=\p{L})\x{3a3}(?!\p{L})"}, "content": "\u03c2"},
    {"type": "Lowercase"},
]
_COLLAPSE_WHITESPACE = [
    {"type": "Replace", "pattern": {"Regex": r"[\s\x1c-\x1f]+"}, "content": " "},
    {"type": "Strip", "strip_left": True, "strip_right": True},
]


def is_classifier(folder: Path) -> bool:
    """Whether the member is a whole transformers model, and not adapters or a prompt."""
    return (folder / "config.json").exists()


def make_standalone(folder: Path) -> None:
    """Change the member's files in place. Doing so twice changes nothing more."""
    card = MemberCard.read(folder)
    steps = _LOWERCASE * card.preparation.lowercase + _COLLAPSE_WHITESPACE * card.preparation.collapse_whitespace
    if steps and (folder / "tokenizer.json").exists():
        with _editing(folder / "tokenizer.json") as tokenizer:
            own = tokenizer["normalizer"]
            later = own.get("normalizers", [own]) if own else []
            tokenizer["normalizer"] = {"type": "Sequence", "normalizers": steps + [s for s in later if s not in steps]}
        with _editing(folder / "tokenizer_config.json") as config:
            # An architecture's own tokenizer class would build its normaliser anew.
            config["tokenizer_class"] = "PreTrainedTokenizerFast"
            config["split_special_tokens"] = True
            config["model_max_length"] = min(card.max_tokens, config.get("model_max_length", card.max_tokens))
    with _editing(folder / "config.json") as config:
        config.pop("custom_pipelines", None)  # A base may have brought it along.
        if card.settings.get("pooling") == "tokens":
            # Without this, `pipeline("text-classification")` would put a random output layer on the encoder.
            task = {"impl": f"{_PIPELINE}.TokenPoolingPipeline", "pt": ["AutoModelForTokenClassification"]}
            config["custom_pipelines"] = {"text-classification": task, "sentiment-analysis": task}
            shutil.copyfile(Path(__file__).with_name(f"{_PIPELINE}.txt"), folder / f"{_PIPELINE}.py")


@contextmanager
def _editing(path: Path) -> Iterator[dict[str, Any]]:
    content = json.loads(path.read_bytes())
    yield content
    path.write_text(json.dumps(content, indent=2), encoding="utf-8")
