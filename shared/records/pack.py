"""Pictures travel through the store in packs."""

from pctl.shared.records.files import Stored
from pctl.shared.spec import Spec


class Pack(Spec):
    """Says what a pack holds, so that a later job finds the task that has read a picture. It lies at `packs/OWNER`."""

    file: Stored
    pictures: tuple[str, ...]
    """The SHA-256 of each."""
