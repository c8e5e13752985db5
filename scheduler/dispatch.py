"""Moving a job along. The same call follows a submit and every task, and is all that the reconciler does."""

from typing import Protocol

from pctl.scheduler import jobs
from pctl.scheduler.journal import Journal
from pctl.shared.settings import Settings
from pctl.shared.store import Store
lazy from pctl.scheduler.broker import BrokerDispatch
lazy from pctl.scheduler.local import LocalDispatch


class Dispatch(Protocol):
    def send(self, journal: Journal) -> None:
        """See to it that workers come for the job's ready tasks."""


def dispatch_for(store: Store, settings: Settings) -> Dispatch:
    if settings.broker:
        return BrokerDispatch(store, settings)
    return LocalDispatch(store, settings)


def advance(journal: Journal, settings: Settings, dispatch: Dispatch | None) -> None:
    """Give it a journal that is fresh."""
    jobs.finish(journal, settings)
    if dispatch and not journal.ending:
        dispatch.send(journal)
