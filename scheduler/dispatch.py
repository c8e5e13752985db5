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

    def hand_back(self, journal: Journal, index: int) -> None:
        """Offer a task to the other workers, after one was called to it that must leave it to them."""


def dispatch_for(store: Store, settings: Settings, *, starting: bool = False) -> Dispatch:
    """`starting` is for a submit or a retry."""
    if settings.broker:
        return BrokerDispatch(store, settings)
    return LocalDispatch(store, settings, starting=starting)


def advance(journal: Journal, settings: Settings, dispatch: Dispatch | None) -> None:
    """Give it a journal that is fresh."""
    jobs.finish(journal, settings)
    if dispatch and not journal.ending:
        dispatch.send(journal)
