"""A transformers model in a local folder."""

import json
from pathlib import Path
from typing import Any

from pctl.shared.errors import InputError

_MODEL_FILES = (
    "*.safetensors",
    "*.safetensors.index.json",
    "*config.json",
    "*token*.json",
    "vocab.*",
    "merges.txt",
    "*.model",
)


def model_files(folder: Path) -> dict[str, Path]:
    """Weights, config and tokenizer. Whatever else lies there, such as code or pickles, stays behind."""
    return {path.name: path for pattern in _MODEL_FILES for path in sorted(folder.glob(pattern))}


def read_config(path: Path, name: str) -> dict[str, Any]:
    try:
        config = json.loads(path.read_bytes())
    except OSError, ValueError:
        config = None
    if not isinstance(config, dict) or "model_type" not in config:
        raise InputError(f"{name} is not a transformers model: it has no config.json that names a model_type.")
    return config


def output_names(config: dict[str, Any]) -> list[str]:
    names = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}  # transformers leaves its default out.
    return [names[number] for number in sorted(names, key=int)]
