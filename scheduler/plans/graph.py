"""A job in the making."""

import secrets
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pctl.shared.errors import InputError
from pctl.shared.records import files
from pctl.shared.records.files import Stored
from pctl.shared.records.job import Job, JobKind
from pctl.shared.records.schemas import ROWS_FILE
from pctl.shared.records.tasks import Output, Source, Task
from pctl.shared.settings import Settings
from pctl.shared.spec import Spec
from pctl.shared.steps import Step
from pctl.shared.store import Store, transfer
from pctl.shared.store.user_files import local_copy


class Graph:
    def __init__(self, store: Store, settings: Settings, scratch: Path, *, dry_run: bool) -> None:
        """In a dry run files are hashed, and nothing is written to the store."""
        self.store, self.settings, self.scratch, self.dry_run = store, settings, scratch, dry_run
        self.notes: list[str] = []
        self.llm_calls: dict[str, int] = {}
        """The most calls that each task makes, by its key. Counted in full only in a dry run."""
        self._tasks: dict[str, Task] = {}
        self.sources: list[str] = []

    def add[P: Spec](
        self, step: Step[P, Any], params: P, inputs: Mapping[str, Source], title: str, file: str = "", cost: float = 1
    ) -> Output:
        """Tasks are dispatched in the order in which they are added."""
        task = Task.of(step, params, inputs, title).model_copy(update={"cost": float(cost)})
        self.include([task])
        return Output(task=task.key, name=file)

    def include(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            self._tasks.setdefault(task.key, task)

    def folder(self, paths: Mapping[str, Path]) -> Stored:
        return files.describe(paths) if self.dry_run else transfer.save(self.store, paths)

    def table(self, table: pa.Table) -> Stored:
        pq.write_table(table.combine_chunks(), path := self.scratch / ROWS_FILE, use_dictionary=["status"])
        return self.folder({ROWS_FILE: path}).only(ROWS_FILE)

    def local(self, location: str) -> Path:
        """A file or folder of the user's, downloaded first if it is on S3."""
        path = local_copy(location, self.scratch)
        if not location.startswith("s3://"):
            self.sources.append(path.resolve().as_uri())
        return path

    def llm(self, purpose: str, way_out: str) -> str:
        """The LLM's name."""
        if not self.settings.llm:
            raise InputError(
                f"{purpose} needs an LLM, and none is set. Set PCTL_LLM_URL and PCTL_LLM_MODEL to an OpenAI-compatible "
                f"endpoint (and PCTL_LLM_KEY if it has a key), or {way_out}."
            )
        return self.settings.llm.model

    def job(self, kind: JobKind, title: str, **goals: Any) -> Job:
        now = datetime.now(UTC)
        return Job(
            id=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}",
            kind=kind,
            title=printable(title),
            submitted=now,
            tasks=tuple(self._tasks.values()),
            sources=tuple(dict.fromkeys(self.sources)),
            notes=tuple(self.notes),
            **goals,
        )


def numbered(name: str, sources: Iterable[Source]) -> dict[str, Source]:
    return {f"{name}.{number}": source for number, source in enumerate(sources)}


def printable(name: str) -> str:
    """A file's name may hold bytes that are not text, which JSON cannot."""
    return name.encode(errors="replace").decode()
