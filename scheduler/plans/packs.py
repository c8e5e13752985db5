"""Packing a dump's pictures for the `ocr` step. Each distinct picture is in one pack, which may be an earlier job's."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from itertools import batched

import pyarrow as pa
import pyarrow.parquet as pq

from pctl.scheduler import jobs, task_results
from pctl.scheduler.plans.graph import Graph
from pctl.shared import steps
from pctl.shared.errors import DamagedError
from pctl.shared.params.common import NoParams
from pctl.shared.records.files import Stored
from pctl.shared.records.pack import Pack
from pctl.shared.records.schemas import PACK, PACK_FILE, ROWS_FILE
from pctl.shared.records.tasks import Output, Task
from pctl.shared.spec import digest

PACK_PICTURES = 256
PACK_BYTES = 32_000_000


class Packer:
    """It adds an `ocr` task to the graph for each pack that it makes or finds. Close it when the dump is read."""

    def __init__(self, graph: Graph, models: Stored | None) -> None:
        self._graph, self._models = graph, {"models": models} if models else {}
        self._tasks: list[Task] = []
        self._is_usable: dict[int, bool] = {}
        # The place in `_tasks` of each picture's pack. It is a temporary file, as a store may hold millions.
        self._index = sqlite3.connect("")
        self._index.execute("CREATE TABLE packed (picture, task, PRIMARY KEY (picture, task)) WITHOUT ROWID")
        self._pending: dict[str, bytes] = {}
        self._pending_bytes = 0
        self._used: set[int] = set()
        self._load_earlier_packs()

    def add(self, content: bytes) -> str:
        """The picture's hash, under which a reading will have its text."""
        picture = digest(content)
        if picture in self._pending:
            return picture
        packed = self._index.execute("SELECT task FROM packed WHERE picture = ? ORDER BY task", [picture]).fetchall()
        if (place := next((place for (place,) in packed if self._can_use(place)), None)) is not None:
            self._used.add(place)
            return picture
        self._pending[picture] = content
        self._pending_bytes += len(content)
        if len(self._pending) == PACK_PICTURES or self._pending_bytes >= PACK_BYTES:
            self._store_pack()
        return picture

    def readings(self) -> list[Output]:
        """Those that cover the pictures added since the last call. Their order is the same in every job."""
        if self._pending:
            self._store_pack()
        tasks, self._used = [self._tasks[place] for place in sorted(self._used)], set()
        self._graph.include(tasks)
        return [Output(task=key, name=ROWS_FILE) for key in sorted(task.key for task in tasks)]

    def close(self) -> None:
        self._index.close()

    def _store_pack(self) -> None:
        table = pa.table([list(self._pending), list(self._pending.values())], schema=PACK)
        path = self._graph.scratch / PACK_FILE
        pq.write_table(table, path, compression="none", use_dictionary=False, write_statistics=False)
        pack = Pack(file=self._graph.folder({PACK_FILE: path}).only(PACK_FILE), pictures=tuple(self._pending))
        if not self._graph.dry_run:
            self._graph.store.put(f"packs/{pack.file.owner}", pack.encode())
        self._used.add(place := self._enter(pack))
        self._is_usable[place] = True
        self._pending, self._pending_bytes = {}, 0

    def _enter(self, pack: Pack) -> int:
        place, count = len(self._tasks), len(pack.pictures)
        title = f"{count} picture{'s' * (count > 1)}, pack {pack.file.owner[:6]}"
        task = Task.of(steps.OCR, NoParams(), {"pictures": pack.file} | self._models, title)
        self._tasks.append(task.model_copy(update={"cost": float(count)}))
        self._index.executemany("INSERT INTO packed VALUES (?, ?)", ((picture, place) for picture in pack.pictures))
        return place

    def _load_earlier_packs(self) -> None:
        store = self._graph.store

        def read(name: str) -> Pack | None:
            with suppress(DamagedError):  # Its pictures are then packed again.
                return store.read(f"packs/{name}", Pack)
            return None

        names = [entry.name for entry in sorted(store.list("packs"), key=lambda entry: entry.modified)]
        with ThreadPoolExecutor(8) as pool:
            for some in batched(names, 64, strict=False):
                for pack in filter(None, pool.map(read, some)):
                    self._enter(pack)

    def _can_use(self, place: int) -> bool:
        """A pack that nobody has read or is about to, with these OCR models, would be read whole for one picture."""
        if place not in self._is_usable:
            key = self._tasks[place].key
            self._is_usable[place] = key in self._under_way or bool(task_results.find(self._graph.store, key))
        return self._is_usable[place]

    @cached_property
    def _under_way(self) -> set[str]:
        open_jobs = (journal.job for journal in jobs.OpenJobs(self._graph.store).all() if not journal.ending)
        return {task.key for job in open_jobs for task in job.tasks_of(steps.OCR)}
