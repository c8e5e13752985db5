"""Reads one line of text. Lines are not batched: that would pad them, and make a result depend on its neighbours."""

import math
import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pctl.worker.ocr.detection import Box, nearest, resize
from pctl.worker.ocr.libraries import cv2
from pctl.worker.ocr.models import Network, Pixels

WIDTHS = (48, 80, 128, 160, 208, 256, 320, 384, 464, 560, 672, 800, 960, 1152, 1408, 1792, 2304, 3072)
"""A line is stretched to the nearest of these. Each new width costs OpenVINO three runs' time and 5 MB."""
END_MARGIN = 0.3
"""A part of the height, added to the width. A box often clips the first or last letter."""
RETRY_CONFIDENCE, RETRY_STRETCH = 0.95, 1.4
"""A doubtful line is read again: upside down, and wider, because the model drops letters of very narrow type."""
SPACE_THRESHOLD = 0.04
"""The model sees narrow spaces, as in Impact's capitals, but rates them below the blank. Within words it sees none."""
CAPITAL_I = re.compile(r"\bl(?=['\u2019](m|ll|ve|d)\b)")
"""Without serifs, the I of I'm looks like a small L."""
RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff]")
LEFT_TO_RIGHT_RUN = re.compile(r"[A-Za-z\d]+(?:[ .,:/-][A-Za-z\d]+)*|.")
"""Models read from the left, so Arabic and Hebrew are reversed, except for numbers and Latin words within them."""


class Line(NamedTuple):
    text: str
    confidence: float
    box: Box

    @property
    def pitch(self) -> float:
        """Pixels from one character to the next."""
        return max(self.box.width, self.box.height) / (len(self.text) + 1)

    @property
    def type_size(self) -> float:
        """Pixels. The height of a box alone overstates small type."""
        return math.sqrt(self.pitch * min(self.box.width, self.box.height))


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
        if box.height > 2 * box.width:
            strip = _cut_out(pixels, box)
            readings = [self._read(np.ascontiguousarray(np.rot90(strip, turns)), box) for turns in (1, -1, 0)]
        else:
            strip = _cut_out(pixels, box._replace(width=box.width + END_MARGIN * box.height))
            readings = [self._read(strip, box)]
            if readings[0].confidence < RETRY_CONFIDENCE and len(readings[0].text) > 3:
                readings.append(self._read(strip, box, RETRY_STRETCH))
                upside_down = self._read(np.ascontiguousarray(np.rot90(strip, 2)), box)
                if upside_down.confidence >= RETRY_CONFIDENCE:
                    readings.append(upside_down)
        return max(readings, key=lambda line: line.confidence)

    def _read(self, strip: Pixels, box: Box, stretch: float = 1) -> Line:
        natural = stretch * self._height * strip.shape[1] / strip.shape[0]
        width = nearest(WIDTHS, natural)
        probabilities = self._network(resize(strip, width, self._height))
        best = probabilities.argmax(axis=1)
        steps = np.flatnonzero((best != 0) & (np.diff(best, prepend=0) != 0))
        if not steps.size:
            return Line("", 0, box)
        characters = [self._characters[index] for index in best[steps]]
        if self._characters[probabilities.shape[1] - 1] == " ":
            characters = _with_spaces(characters, steps, probabilities[:, -1])
        text = CAPITAL_I.sub("I", " ".join("".join(characters).split()))
        if len(RIGHT_TO_LEFT.findall(text)) > len(re.findall("[A-Za-z]", text)):
            text = "".join(reversed(LEFT_TO_RIGHT_RUN.findall(text)))
        return Line(text, float(probabilities[steps, best[steps]].mean()), box)


def _with_spaces(characters: list[str], steps: NDArray[np.intp], space: NDArray[np.float32]) -> list[str]:
    """`steps` says where each character was read, and `space` how probable a space is at every step."""
    spaced = characters[:1]
    for (before, after), (start, end) in zip(pairwise(characters), pairwise(steps), strict=True):
        cased = all(letter.lower() != letter.upper() for letter in (before, after))
        spaced.append(" " + after if cased and space[start + 1 : end].max(initial=0) > SPACE_THRESHOLD else after)
    return spaced


def _cut_out(pixels: Pixels, box: Box) -> Pixels:
    size = max(1, round(box.width)), max(1, round(box.height))
    cos, sin = math.cos(box.tilt), math.sin(box.tilt)
    rotation = np.array([[cos, -sin], [sin, cos]])
    corner = np.array([box.x, box.y]) - 0.5 - rotation @ (np.array(size) - 1) / 2
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(pixels, np.c_[rotation, corner], size, None, flags, cv2.BORDER_REPLICATE))
