"""Find persuasion techniques in meme texts."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pctl.shared.params.common import Precision
    from pctl.worker.predictor import Predictor


def load(model: str, *, store: str | None = None, precision: "Precision" = "auto") -> "Predictor":
    """Load `NAME` or `NAME@VERSION` from `store`, by default that of PCTL_STORE.

    >>> [prediction] = load("memes").predict(["Only a fool would trust them"])
    """
    from pctl.scheduler.registry import models
    from pctl.shared.settings import Settings
    from pctl.shared.store import open_store
    from pctl.worker.predictor import Predictor

    settings = Settings.from_environment({**os.environ, **({"PCTL_STORE": os.fspath(store)} if store else {})})
    opened = open_store(settings.store)
    return Predictor(opened, settings, models.find(opened, model), precision)
