"""Reads one line of text. Lines are not batched: that would pad them, and make a result depend on its neighbours."""

import math
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from pctl.worker.ocr.detection import Box, resize
from pctl.worker.ocr.models import Network, Pixels

SQUEEZE = 1.0
WIDTHS = (
    32,
    64,
    96,
    128,
    160,
    192,
    224,
    256,
    304,
    352,
    400,
    464,
    528,
    608,
    704,
    800,
    928,
    1088,
    1280,
    1600,
    2048,
    3072,
)
"""A line is stretched to the nearest of these, because the first run at each width takes three times as long."""


class Line(NamedTuple):
    text: str
    confidence: float
    box: Box


class Recognizer:
    def __init__(self, network: Network, dictionary: Path | None) -> None:
        self._network = network
        self._height = network.input_shape[2] or 48
        shape = network.output_shape(self._height, WIDTHS[0])
        if len(shape) != 2:
            raise network.unfit("is not a text recognition model for lines of any width")
        characters = network.characters or (dictionary and dictionary.read_text("utf-8-sig", errors="replace"))
        if not characters:
            raise network.unfit("has no dictionary")
        # The first class is CTC's blank. Most models have one more than their dictionary, for the space.
        self._characters = ["", *characters.removesuffix("\n").split("\n"), " "]
        if len(self._characters) - shape[1] not in (0, 1):
            raise network.unfit(
                f"knows {shape[1] - 2:,} characters, but its dictionary has {len(self._characters) - 2:,}"
            )

    def read_line(self, pixels: Pixels, box: Box) -> Line:
        strip = _cut_out(pixels, box)
        if box.height > 2 * box.width:
            return max(
                (self._read(np.ascontiguousarray(np.rot90(strip, turns)), box) for turns in (1, -1, 0)),
                key=lambda line: line.confidence,
            )
        return self._read(strip, box)

    def _read(self, strip: Pixels, box: Box) -> Line:
        natural = SQUEEZE * self._height * strip.shape[1] / strip.shape[0]
        width = min(WIDTHS, key=lambda width: abs(math.log(width / natural)))
        probabilities = self._network(resize(strip, width, self._height))
        best = probabilities.argmax(axis=1)
        steps = np.flatnonzero((best != 0) & (np.diff(best, prepend=0) != 0))
        text = "".join(self._characters[index] for index in best[steps])
        return Line(" ".join(text.split()), float(probabilities[steps, best[steps]].mean()) if text else 0, box)


def _cut_out(pixels: Pixels, box: Box) -> Pixels:
    size = max(1, round(box.width)), max(1, round(box.height))
    cos, sin = math.cos(box.tilt), math.sin(box.tilt)
    rotation = np.array([[cos, -sin], [sin, cos]])
    corner = np.array([box.x, box.y]) - 0.5 - rotation @ (np.array(size) - 1) / 2
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(pixels, np.c_[rotation, corner], size, None, flags, cv2.BORDER_REPLICATE))
