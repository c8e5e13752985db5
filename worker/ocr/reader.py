"""Reads the text in pictures: decode, find the lines, read each, leave out watermarks, and put the rest in order."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from pctl.shared.errors import InputError
from pctl.shared.plain_text import clean_text
from pctl.worker.ocr import layout, watermarks
from pctl.worker.ocr.decoding import decode
from pctl.worker.ocr.detection import Detector, first_scale
from pctl.worker.ocr.models import Network, Pixels, find_models
from pctl.worker.ocr.recognition import Line, Recognizer

SHORT_SIDE = 1400
"""A larger picture is shrunk, down to this many pixels on its shorter side."""
LEAST_CONFIDENCE = 0.75
"""A line whose characters are on average less probable is left out."""
SURE_CONFIDENCE, SURE_PITCH, SURE_LENGTH = 0.9, 3.6, 4
"""A line may get a second look if it is less probable, had fewer pixels a character in the first, or is shorter."""
AHEAD = 4
"""Pictures taken ahead for each thread, so that a slow picture does not leave the other threads idle."""


class Reading(NamedTuple):
    text: str
    """A line break parts lines, and an empty line parts captions. Empty unless the status is ok."""
    status: Literal["ok", "empty", "damaged"]
    problem: str = ""
    """A sentence that says why the picture is damaged."""

    @property
    def ocr_text(self) -> str | None:
        """As results have it: cleaned like any other text, and None if the picture is damaged."""
        return None if self.status == "damaged" else clean_text(self.text)


class Reader:
    """`models` is a folder of PaddleOCR models to use in place of the bundled ones. Each thread reads one picture."""

    def __init__(self, models: Path | None = None, threads: int = 1) -> None:
        detection, recognition, dictionary = find_models(models)
        self._threads = threads
        self._detector = Detector(Network(detection, threads))
        self._recognizer = Recognizer(Network(recognition, threads), dictionary)

    def read_all(self, pictures: Iterable[bytes | Image.Image]) -> Iterator[Reading]:
        """One reading for each file's content or Pillow image, in order."""
        pending: deque[Future[Reading]] = deque()
        pool = ThreadPoolExecutor(self._threads, "pctl-ocr")
        try:
            for picture in pictures:
                # The caller may close or change an image once it is asked for the next, so that is decoded now.
                pending.append(pool.submit(self._read, picture if isinstance(picture, bytes) else _pixels(picture)))
                if len(pending) >= AHEAD * self._threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _read(self, picture: bytes | Pixels | Reading) -> Reading:
        pixels = _pixels(picture) if isinstance(picture, bytes) else picture
        if isinstance(pixels, Reading):
            return pixels
        blocks = layout.group_into_blocks(self._lines(pixels))
        blocks = watermarks.without_marks(blocks, pixels.shape[1], pixels.shape[0])
        text = "\n\n".join("\n".join(line.text for line in block) for block in layout.in_reading_order(blocks, pixels))
        return Reading(text, "ok" if text else "empty")

    def _lines(self, pixels: Pixels) -> list[Line]:
        lines = [self._recognizer.read_line(pixels, box) for box in self._detector.find_lines(pixels)]
        least_pitch = SURE_PITCH / first_scale(pixels)
        sure = [
            line.box
            for line in lines
            if line.confidence >= SURE_CONFIDENCE and line.pitch >= least_pitch and len(line.text) >= SURE_LENGTH
        ]
        if small := self._detector.find_small_lines(pixels, sure):
            lines = [line for line in lines if not any(line.box.holds(box) or box.holds(line.box) for box in small)]
            lines += [self._recognizer.read_line(pixels, box) for box in small]
        return [line for line in lines if line.confidence >= LEAST_CONFIDENCE]


def _pixels(picture: bytes | Image.Image) -> Pixels | Reading:
    try:
        return np.asarray(decode(picture, SHORT_SIDE))
    except InputError as error:
        return Reading("", "damaged", str(error))
