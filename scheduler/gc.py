"""Freeing what no model, unfinished job or recent job refers to."""

import re
import uuid
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from pctl.scheduler import jobs
from pctl.scheduler.journal import Journal
from pctl.scheduler.registry import models
from pctl.shared.errors import DamagedError, InputError
from pctl.shared.records.files import Stored
from pctl.shared.records.job import Job
from pctl.shared.records.model import Model
from pctl.shared.spec import Spec
from pctl.shared.store import Store

_DAY = 86_400
# Results go before the files that they name, so that a gc that dies halfway leaves nothing that looks whole.
_BY_OWNER = ("results", "attempts", "kept", "packs", "files")
_SHORT_LIVED = ("beats", "workers", "locks", "probes")
_COLLECTED = "collected"


@dataclass(frozen=True)
class Garbage:
    jobs: list[str]
    sizes: dict[str, int]
    """Bytes, by key, in the order in which to delete."""


def find_garbage(store: Store, keep_days: float, among: Container[str] | None = None) -> Garbage:
    """`among` limits the jobs that may go."""
    now, marked = store.now(), jobs.open_rounds(store)
    # A retry that was interrupted may have marked a job as open, and then not begun its round.
    unfinished = {job_id for job_id in marked if _state(store, job_id) in ("unfinished", "unreadable")}
    listed = {entry.name: entry.modified for entry in store.list("jobs")}
    ended = {entry.name: entry.modified for entry in store.list("summaries")}
    for job_id in listed.keys() - ended.keys() - marked.keys():
        if _state(store, job_id) == "unreadable":  # It was cancelled in that state, and so has no summary.
            ended[job_id] = listed[job_id]
    oldest = now + 1 - keep_days * _DAY  # The store's clock may read up to a second early.
    old = [job_id for job_id in listed if job_id in ended and job_id not in unfinished and ended[job_id] <= oldest]
    old = [job_id for job_id in old if among is None or job_id in among]
    kept = set(listed) - set(old)
    owners = {owner for job_id in kept for owner in _owners_in(store, f"jobs/{job_id}", Job, _owners_in_job)}
    # After the jobs, because one that has ended by then has published its model.
    for reference in models.references(store):
        owners.update(_owners_in(store, models.key_of(reference), Model, _owners))
    wanted = dict.fromkeys(("jobs", "summaries", "journals", "open"), kept) | dict.fromkeys(_BY_OWNER, owners)
    sizes = {
        f"{folder}/{entry.name}": entry.size
        for folder, names in wanted.items()
        for entry in store.list(folder)
        if entry.name.partition("/")[0].partition(".")[0] not in names
    }
    for folder in _SHORT_LIVED:
        sizes |= {f"{folder}/{entry.name}": entry.size for entry in store.list(folder) if entry.modified < now - _DAY}
    return Garbage(old, sizes)


def collect(store: Store, keep_days: float, shown: Garbage) -> int:
    """Delete what was shown and is still garbage, and give its bytes. Call it holding the gc lock.

    Running jobs take no lock, and need none: they write only below owners that are kept.
    """
    sizes = {
        key: size for key, size in find_garbage(store, keep_days, among=shown.jobs).sizes.items() if key in shown.sizes
    }
    for _, keys in groupby(sizes, lambda key: key.partition("/")[0]):  # One call may delete in any order.
        store.delete(*keys)
    store.put(_COLLECTED, uuid.uuid4().hex.encode())
    store.abort_uploads(before=store.now() - _DAY)
    return sum(sizes.values())


def latest_collection(store: Store) -> bytes | None:
    """It changes with each `gc`, which tells workers to drop their copies of what is gone."""
    return store.get(_COLLECTED)


def _state(store: Store, job_id: str) -> Literal["absent", "unreadable", "unfinished", "ended"]:
    try:
        return "ended" if Journal.open(store, job_id).ending else "unfinished"
    except InputError:
        return "absent"
    except DamagedError:
        return "unreadable"


def _owners_in[R: Spec](store: Store, key: str, kind: type[R], owners: Callable[[R], Iterator[str]]) -> Iterator[str]:
    """An unreadable record may yet be mended, so whatever in it looks like an owner is kept."""
    if record := store.read_if_intact(key, kind):
        return owners(record)
    return map(bytes.decode, re.findall(rb"\b[0-9a-f]{32}\b", store.get(key) or b""))


def _owners_in_job(job: Job) -> Iterator[str]:
    for task in job.tasks:
        yield task.key
        yield from (source.owner for source in task.inputs.values() if isinstance(source, Stored))
    for shard in job.predictions.shards if job.predictions else job.texts:
        yield from (stored.owner for stored in (shard.rows, shard.kept) if isinstance(stored, Stored))
    yield from _owners(job.model) if job.model else ()


def _owners(model: Model) -> Iterator[str]:
    parts = [*(part for member in model.members for part in (member.files, member.base)), *model.rows.values()]
    return (part.owner for part in parts if isinstance(part, Stored))
