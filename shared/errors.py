"""Every error that pctl raises on purpose. The message is a whole sentence, fit to show a user."""


class PctlError(Exception):
    """The root. `retryable` says whether another attempt at the same task can help."""

    retryable = False


class InputError(PctlError):
    """The user's mistake: the message names the file or setting, and the cure."""


class StepError(PctlError):
    """A step cannot succeed with these inputs and parameters, such as when the loss turns NaN."""


class UnavailableError(PctlError):
    """The store, the broker, the model hub or the LLM endpoint did not answer, or refused."""

    retryable = True


class DamagedError(PctlError):
    """Stored files are missing or do not match their hashes. `owners` are those of the files."""

    retryable = True

    def __init__(self, message: str, *owners: str) -> None:
        super().__init__(message)
        self.owners = owners
