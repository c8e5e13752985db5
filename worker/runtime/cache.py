"""A worker's local copies of stored files."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pctl.shared.records.files import Stored
from pctl.shared.records.tasks import HubModel
from pctl.shared.settings import Settings
from pctl.shared.store import Store, transfer
from pctl.shared.store.base import OnBytes, unwatched
from pctl.worker.model_cache import Manifest, ModelCache, read_manifest
from pctl.worker.work import Pretrained
lazy from pctl.scheduler import gc


class Cache(ModelCache):
    def __init__(self, store: Store, settings: Settings) -> None:
        super().__init__(settings)
        self._store = store

    def fetch(self, stored: Stored, moved: OnBytes = unwatched) -> Path:
        manifest = Manifest(stored.files, self._store.id, stored.owner)
        folder = self.get(stored.digest, lambda draft: transfer.load(self._store, stored, draft, moved), manifest)
        return folder / stored.name

    def follow_gc(self) -> None:
        """If `gc` has run since the last call on this machine, drop the copies of what it deleted: they hold texts."""
        seen, latest = self._settings.cache / f"collected-{self._store.id}", gc.latest_collection(self._store)
        if not latest or not self._copies.exists() or (seen.exists() and seen.read_bytes() == latest):
            return

        def drop_if_gone(folder: Path) -> None:
            manifest = read_manifest(folder)
            if not manifest or (manifest.store == self._store.id and not self._store.list(f"files/{manifest.owner}")):
                self.remove(folder)

        with ThreadPoolExecutor(16) as pool:
            list(pool.map(drop_if_gone, self._copies.iterdir()))
        seen.write_bytes(latest)

    def pretrained(self, base: Stored | HubModel) -> Pretrained:
        """The hub's own cache holds what comes from there."""
        if isinstance(base, HubModel):
            return Pretrained(location=base.hub, revision=base.revision)
        return Pretrained(location=str(self.fetch(base)))

    def folder(self, stored: Stored) -> Path:
        return self._copies / stored.digest
