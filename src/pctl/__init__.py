"""Find persuasion techniques in meme texts."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pctl.shared.params.common import Precision
    from pctl.worker.predictor import Predictor


def load(
    model: str, *, store: str | None = None, precision: "Precision" = "auto", ocr_models: str | Path | None = None
) -> "Predictor":
    """Load `NAME` or `NAME@VERSION` from `store`, by default that of PCTL_STORE. `ocr_models` is as `--ocr-models`.

    >>> [prediction] = load("memes").predict(["Only a fool would trust them"])
    """
    from pctl.scheduler.registry import models
    from pctl.shared.settings import Settings
    from pctl.shared.store import open_store
    from pctl.worker.predictor import Predictor

    settings = Settings.from_environment({**os.environ, **({"PCTL_STORE": os.fspath(store)} if store else {})})
    opened = open_store(settings.store)
    return Predictor(opened, settings, models.find(opened, model), precision, Path(ocr_models) if ocr_models else None)
