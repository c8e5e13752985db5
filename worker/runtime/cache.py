"""A worker's local copies of stored files, checked once."""

from pathlib import Path

from pctl.shared.records.files import Stored
from pctl.shared.records.tasks import HubModel
from pctl.shared.settings import Settings
from pctl.shared.store import Store, transfer
from pctl.worker.model_cache import ModelCache
from pctl.worker.work import Pretrained


class Cache(ModelCache):
    def __init__(self, store: Store, settings: Settings) -> None:
        super().__init__(settings)
        self._store = store

    def fetch(self, stored: Stored) -> Path:
        return self.get(stored.digest, lambda draft: transfer.load(self._store, stored, draft)) / stored.name

    def pretrained(self, base: Stored | HubModel) -> Pretrained:
        """The hub's own cache holds what comes from there."""
        if isinstance(base, HubModel):
            return Pretrained(location=base.hub, revision=base.revision)
        return Pretrained(location=str(self.fetch(base)))

    def folder(self, stored: Stored) -> Path:
        return self._copies / stored.digest
