"""Finds the lines of text in a picture. Time grows with the pixels looked at, so large type gets a coarse look only."""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pctl.worker.ocr.models import Network, Pixels

FIRST_SIDE = 384
"""The first look scales a picture to the area of a square of this side."""
SMALL_TYPE = 3.5
"""Pixels. Where the core of a line is thinner than this, lines run together or are missed."""
TILE, OVERLAP = 1024, 128
"""A larger picture is looked at in overlapping tiles, which bounds memory."""
THRESHOLD, BOX_THRESHOLD = 0.3, 0.5
"""The least probability of text for a pixel, and on average for a line."""
GROWTH = 1.6
"""The model marks the core of a line. The whole line is larger on each side by this times area over perimeter."""


class Box(NamedTuple):
    """A rectangle around a line: its centre, its size, and its clockwise tilt in radians, up to an eighth of a turn."""

    x: float
    y: float
    width: float
    height: float
    tilt: float


class Detector:
    def __init__(self, network: Network) -> None:
        if network.output_shape(32, 64) != (1, 32, 64):
            raise network.unfit("is not a text detection model for pictures of any size")
        self._network = network

    def find_lines(self, pixels: Pixels) -> list[Box]:
        height, width = pixels.shape[:2]
        scale = min(2, max(FIRST_SIDE / math.sqrt(height * width), 0.75 * FIRST_SIDE / min(height, width)))
        return self._look(pixels, scale)

    def _look(self, pixels: Pixels, scale: float) -> list[Box]:
        height, width = pixels.shape[:2]
        size = [max(1, round(side * scale / 32)) * 32 for side in (width, height)]
        text = self._probabilities(resize(pixels, *size))
        stretch = np.array([width / size[0], height / size[1]], np.float32)
        mask = (text > THRESHOLD).astype(np.uint8)
        boxes = []
        for contour in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
            left, top, columns, rows = cv2.boundingRect(contour)
            region = np.s_[top : top + rows, left : left + columns]
            if min(columns, rows) < 2 or text[region][mask[region] > 0].mean() < BOX_THRESHOLD:
                continue
            (x, y), (long, short), degrees = cv2.minAreaRect((contour.astype(np.float32) + 0.5) * stretch)
            quarter_turns = round(degrees / 90)
            if quarter_turns % 2:
                long, short = short, long
            long, short = long + float(stretch[0]), short + float(stretch[1])
            margin = GROWTH * long * short / (long + short)
            boxes.append(Box(x, y, long + margin, short + margin, math.radians(degrees - 90 * quarter_turns)))
        return boxes

    def _probabilities(self, pixels: Pixels) -> NDArray[np.float32]:
        text = np.empty(pixels.shape[:2], np.float32)
        for (top, above), (left, before) in product(*map(_tiles, text.shape)):
            tile = self._network(pixels[top : top + TILE, left : left + TILE])[0]
            text[top + above : top + TILE, left + before : left + TILE] = tile[above:, before:]
        return text


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    """Averaging blocks of a whole number of pixels is quick, and leaves little to interpolate."""
    while pixels.shape[0] >= 2 * height and pixels.shape[1] >= 2 * width:
        half = pixels.shape[1] // 2, pixels.shape[0] // 2
        pixels = np.asarray(cv2.resize(pixels, half, interpolation=cv2.INTER_LINEAR))
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR))


def _tiles(length: int) -> Iterator[tuple[int, int]]:
    """Where each tile starts, and how many of its first pixels the tile before it saw better."""
    for start in range(0, max(1, length - OVERLAP), TILE - OVERLAP):
        yield start, OVERLAP // 2 if start else 0
