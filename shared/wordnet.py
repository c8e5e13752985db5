"""Where WordNet's database lies. This imports nothing heavy, so that `submit` can look before it queues a job."""

import os
from pathlib import Path

from pctl.shared.errors import InputError, PctlError

_USUAL_FOLDER = "/usr/share/wordnet"
_FILES = [name.format(kind) for name in ("index.{}", "data.{}", "{}.exc") for kind in ("noun", "verb", "adj", "adv")]


def find_wordnet(error: type[PctlError] = InputError) -> Path:
    """`error` is raised if it is not there."""
    folder = Path(os.environ.get("WNSEARCHDIR") or _USUAL_FOLDER).expanduser()
    for name in (*_FILES, "cntlist.rev"):
        if not (folder / name).is_file():
            raise error(
                f"Synonym replacement needs WordNet 3.0, and {folder / name} is missing. Install it "
                "(apt-get install wordnet-base), set WNSEARCHDIR to its dict folder, "
                "or skip the stage with --set synonyms.copies=0."
            )
    return folder
