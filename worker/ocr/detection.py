"""Finds the lines of text in a picture. Time grows with the pixels looked at, so large type gets a coarse look only."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pctl.worker.ocr.libraries import cv2
from pctl.worker.ocr.models import Network, Pixels

FIRST_SIDE = 352
"""The first look scales a picture to the area of a square of this side. It finds type from about 5 pixels up."""
SECOND_SCALE = 0.75
EDGE = 0.035
"""In a picture with other text, small type this near the top or bottom is a watermark or a phone's status bar."""
TILE, OVERLAP = 512, 96
"""A larger picture is looked at in overlapping tiles, which bounds memory."""
SIDES = (96, 128, 192, 256, 288, 352, 416, TILE)
"""A side is stretched to the nearest of these. Each new size costs OpenVINO three runs' time and 5 MB."""
THRESHOLD, BOX_THRESHOLD = 0.15, 0.5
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

    def holds(self, other: Self) -> bool:
        """Whether the other's centre lies inside."""
        x, y, cos, sin = other.x - self.x, other.y - self.y, math.cos(self.tilt), math.sin(self.tilt)
        return abs(x * cos + y * sin) < self.width / 2 and abs(y * cos - x * sin) < 0.4 * self.height


class Detector:
    def __init__(self, network: Network) -> None:
        if network.output_shape(32, 64) != (1, 32, 64):
            raise network.unfit("is not a text detection model for pictures of any size")
        self._network = network

    def find_lines(self, pixels: Pixels) -> list[Box]:
        return self._look(pixels, first_scale(pixels))

    def find_small_lines(self, pixels: Pixels, known: list[Box]) -> list[Box]:
        """A closer look at those bands of the picture where something outside `known` resembles small type.

        It gives new lines, and longer versions of known ones.
        """
        scale = first_scale(pixels)
        if scale > 0.8 * SECOND_SCALE:
            return []
        found = []
        for top, bottom in _bands(_rows_like_type(pixels, known, min(1, 3 * scale)), len(pixels)):
            for box in self._look(pixels[top:bottom], SECOND_SCALE):
                above, below = box.y - box.height / 2, bottom - top - box.y - box.height / 2
                if (above > 0 or top == 0) and (below > 0 or bottom == len(pixels)):  # Or the band cuts through it.
                    found.append(box._replace(y=box.y + top))
        return [box for box in found if not any(old.holds(box) and box.width < 1.2 * old.width for old in known)]

    def _look(self, pixels: Pixels, scale: float) -> list[Box]:
        height, width = pixels.shape[:2]
        size = [round(side) if side > TILE else nearest(SIDES, side) for side in (width * scale, height * scale)]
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


def first_scale(pixels: Pixels) -> float:
    """Long screenshots and banners keep enough pixels on their shorter side."""
    height, width = pixels.shape[:2]
    return min(2, FIRST_SIDE / min(math.sqrt(height * width), min(height, width) / 0.75))


def _rows_like_type(pixels: Pixels, known: list[Box], scale: float) -> NDArray[np.intp]:
    """The model gives no sign of type that is too small for it. This seeks long, low runs of upright strokes."""
    grey = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8)
    if scale < 0.9:
        grey = resize(grey, *(max(3, round(side * scale)) for side in grey.shape[::-1]))
    scale = len(grey) / len(pixels)
    strokes: Any = (cv2.absdiff(grey[:, 2:], grey[:, :-2]) > 48).astype(np.uint8)
    for x, y, width, height, tilt in known:
        corners = cv2.boxPoints(((x * scale, y * scale), (width * scale, height * scale), math.degrees(tilt)))
        cv2.fillConvexPoly(strokes, corners.astype(np.int32), 0)
    runs = cv2.morphologyEx(strokes, cv2.MORPH_CLOSE, np.ones((1, 13), np.uint8))
    runs = cv2.erode(runs, np.ones((3, 71), np.uint8), borderValue=(0,))
    rows = (np.flatnonzero(runs.any(axis=1)) / scale).astype(np.intp)
    edge = EDGE * min(pixels.shape[:2]) if known else 0
    return rows[(rows >= edge) & (rows < len(pixels) - edge)]


def _bands(rows: NDArray[np.intp], height: int) -> Iterator[tuple[int, int]]:
    """Tops and bottoms that take in the rows, with room for the lines that they belong to. They do not overlap."""
    room = 64
    for group in np.split(rows, np.flatnonzero(np.diff(rows) > 2 * room) + 1) if rows.size else ():
        yield max(0, int(group[0]) - room), min(height, int(group[-1]) + room)


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    """Averaging blocks of a whole number of pixels is quick, and leaves little to interpolate."""
    while pixels.shape[0] >= 2 * height and pixels.shape[1] >= 2 * width:
        half = pixels.shape[1] // 2, pixels.shape[0] // 2
        pixels = np.asarray(cv2.resize(pixels, half, interpolation=cv2.INTER_LINEAR))
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR))


def nearest(sizes: tuple[int, ...], wanted: float) -> int:
    return min(sizes, key=lambda size: abs(math.log(size / wanted)))


def _tiles(length: int) -> Iterator[tuple[int, int]]:
    """Where each tile starts, and how many of its first pixels the tile before it saw better."""
    for start in (*range(0, length - TILE, TILE - OVERLAP), max(0, length - TILE)):
        yield start, OVERLAP // 2 if start else 0
