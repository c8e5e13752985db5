"""Base models: a name on the hub is pinned to its commit, and a local folder travels through the store."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy from huggingface_hub import errors, hf_hub_download

from pctl.scheduler.plans.graph import Graph
from pctl.scheduler.registry.model_folder import model_files, output_names, read_config
from pctl.shared.errors import InputError, UnavailableError
from pctl.shared.records.files import Stored
from pctl.shared.records.tasks import HubModel


@dataclass(frozen=True)
class Base:
    name: str
    config: dict[str, Any]
    place: Path | HubModel

    @property
    def title(self) -> str:
        return self.place.resolve().name if isinstance(self.place, Path) else self.name.rpartition("/")[2]

    @property
    def head_labels(self) -> list[str] | None:
        """Those of its output layer, if it is already a classifier."""
        if not any(name.endswith("Classification") for name in self.config.get("architectures") or ()):
            return None
        return output_names(self.config)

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
