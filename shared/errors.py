"""Every error that pctl raises on purpose. The message is a whole sentence, fit to show a user."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager


class PctlError(Exception):
    """The root. `retryable` says whether another attempt at the same task can help."""

    retryable = False


class InputError(PctlError):
    """The user's mistake: the message names the file or setting, and the cure."""


class StepError(PctlError):
    """A step cannot succeed with these inputs and parameters, such as when the loss turns NaN."""


class MachineError(StepError):
    """This machine cannot run the step, but another may: it has too little memory, no WordNet or another LLM."""


class DiskFullError(PctlError):
    """A local disk has no room left."""

    retryable = True


class UnavailableError(PctlError):
    """The store, the broker, the model hub or the LLM endpoint did not answer, or refused."""

    retryable = True


class DamagedError(PctlError):
    """Stored files are missing or do not match their hashes. `owners` are those of the files."""

    retryable = True

    def __init__(self, message: str, *owners: str) -> None:
        super().__init__(message)
        self.owners = owners


@contextmanager
def naming_full_disk(place: object, cure: str) -> Iterator[None]:
    """Say which place is full. The system's own error for a failed write names no file."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise DiskFullError(f"{place} cannot be written: {error.strerror}. Make room, or {cure}.") from error
