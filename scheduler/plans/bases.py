"""Base models: a name on the hub is pinned to its commit, and a local folder travels through the store."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy from huggingface_hub import errors, hf_hub_download

from pctl.scheduler.plans.graph import Graph
from pctl.shared.errors import InputError, UnavailableError
from pctl.shared.records.files import Stored
from pctl.shared.records.member import Kind
from pctl.shared.records.tasks import HubModel

_MODEL_FILES = (
    "*.safetensors",
    "*.safetensors.index.json",
    "*config.json",
    "*token*.json",
    "vocab.*",
    "merges.txt",
    "*.model",
)


@dataclass(frozen=True)
class Base:
    name: str
    config: dict[str, Any]
    place: Path | HubModel

    @property
    def kind(self) -> Kind:
        return "t5" if self.config.get("model_type") == "t5" else "encoder"

    @property
    def title(self) -> str:
        return self.place.resolve().name if isinstance(self.place, Path) else self.name.rpartition("/")[2]

    def source(self, graph: Graph) -> Stored | HubModel:
        return graph.folder(model_files(self.place)) if isinstance(self.place, Path) else self.place


def find_base(name: str) -> Base:
    if (folder := Path(name).expanduser()).is_dir():
        if not any(folder.glob("*.safetensors")):
            raise InputError(f"The model folder {name} has no safetensors weights. Save it with `save_pretrained`.")
        return Base(name, read_config(folder / "config.json", name), folder)
    hub, _, revision = name.partition("@")
    try:
        config = Path(hf_hub_download(hub, "config.json", revision=revision or None, etag_timeout=10))
    except (errors.HFValidationError, errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
        answer = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        if isinstance(error, errors.HFValidationError) or (
            answer is not None and answer.status_code in (401, 403, 404)
        ):
            raise InputError(
                f"The base model {name!r} is neither a folder nor a model that the Hugging Face hub will give. "
                "Check the name; a private or gated one needs HF_TOKEN."
            ) from None
        raise UnavailableError(
            f"The base model {name!r} is not a folder, not cached, and the hub does not answer."
        ) from None
    return Base(name, read_config(config, name), HubModel(hub=hub, revision=config.parent.name))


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
