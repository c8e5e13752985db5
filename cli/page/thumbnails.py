"""Small copies of the pictures of a report's examples."""

from base64 import b64encode
from collections.abc import Sequence

from pctl.scheduler.outputs.pictures import read_pictures
from pctl.scheduler.outputs.report import Section
from pctl.shared.store import Store
lazy from pctl.worker.ocr.decoding import thumbnail

SIDE = 320
"""Twice the size at which they are shown, for dense screens."""


def thumbnails_for(store: Store, sections: Sequence[Section]) -> dict[str, str]:
    """A data URI for each, by the picture's hash."""
    found: dict[str, str] = {}
    for section in sections:
        labels = section.scored.labels.values() if section.scored else ()
        wanted = {example.picture for label in labels for example in label.examples if example.picture}
        for picture, content in read_pictures(store, section.job, wanted - found.keys()):
            if small := thumbnail(content, SIDE):
                found[picture] = f"data:image/jpeg;base64,{b64encode(small).decode()}"
    return found
