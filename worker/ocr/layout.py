"""Groups lines into blocks, such as captions and speech bubbles, and puts those in reading order."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from pctl.worker.ocr.detection import Box, resize
from pctl.worker.ocr.models import Pixels
from pctl.worker.ocr.recognition import Line

type Block = list[Line]

ACROSS, DOWN = 0, 1
BORDER_SIDE = 256
"""Borders between panels are sought in a square copy of the picture with this side."""


class Span(NamedTuple):
    start: float
    end: float

    def overlap(self, other: Self) -> float:
        """Negative for a gap."""
        return min(self.end, other.end) - max(self.start, other.start)


def group_into_blocks(lines: list[Line]) -> list[Block]:
    """A row joins the one above it if each is the other's only neighbour, so a heading does not join two columns."""
    rows: list[Block] = []
    for line in sorted(lines, key=lambda line: line.box.x):
        if row := next((row for row in rows if _continues(row[-1].box, line.box)), None):
            row.append(line)
        else:
            rows.append([line])
    merged = sorted(map(_join_row, rows), key=lambda line: line.box.y)
    below: list[list[int]] = [[] for _ in merged]
    above: list[list[int]] = [[] for _ in merged]
    for upper, line in enumerate(merged):
        for lower in range(upper + 1, len(merged)):
            if merged[lower].box.y - line.box.y > 2 * line.box.height:
                break
            box = merged[lower].box
            if _lies_below(line.box, box) and not any(_share_columns(merged[near].box, box) for near in below[upper]):
                below[upper].append(lower)
                above[lower].append(upper)
    blocks: list[Block] = []
    block_of: list[Block] = []
    for line, uppers in zip(merged, above, strict=True):
        if len(uppers) == 1 and len(below[uppers[0]]) == 1:
            block_of.append(block_of[uppers[0]])
        else:
            blocks.append([])
            block_of.append(blocks[-1])
        block_of[-1].append(line)
    return blocks


def in_reading_order(blocks: list[Block], pixels: Pixels) -> Iterator[Block]:
    """An XY cut: rows from the top, and columns from the left. A border between panels is cut before a mere gap."""
    small = resize(pixels, BORDER_SIDE, BORDER_SIDE).astype(np.int16)
    scale = BORDER_SIDE / pixels.shape[1], BORDER_SIDE / pixels.shape[0]

    def has_border(axis: int, gap: Span, along: Span) -> bool:
        first, last = (max(0, round(edge * scale[1 - axis])) for edge in along)
        start, end = (round(edge * scale[axis]) for edge in gap)
        strip = (small.swapaxes(0, 1) if axis == ACROSS else small)[max(0, start - 1) : end + 2, first : last + 1]
        edges = np.abs(strip[2:] - strip[:-2]).max(axis=2) > 16
        return bool(edges.size and edges.mean(axis=1).max() > 0.75)

    pending = [blocks]
    while pending:
        group = pending.pop()
        cuts = [(axis, gap) for axis in (DOWN, ACROSS) for gap in _gaps(group, axis)]
        if not cuts:
            yield from sorted(group, key=lambda block: span(block, DOWN).start)
            continue
        axis, gap = cuts[0]
        if axis != cuts[-1][0]:
            extent = [span([line for block in group for line in block], axis) for axis in (ACROSS, DOWN)]
            axis, gap = next(((axis, gap) for axis, gap in cuts if has_border(axis, gap, extent[1 - axis])), cuts[0])
        pending.append([block for block in group if span(block, axis).start >= gap.end])
        pending.append([block for block in group if span(block, axis).start < gap.end])


def span(lines: list[Line], axis: int) -> Span:
    """Without the boxes' margins, in which neighbours overlap."""
    spans = [_span(line.box, axis) for line in lines]
    return Span(min(start for start, _ in spans), max(end for _, end in spans))


def _span(box: Box, axis: int) -> Span:
    centre, size = (box.x, box.width) if axis == ACROSS else (box.y, box.height)
    half = size / 2 - min(box.width, box.height) / 4
    return Span(centre - half, centre + half)


def _gaps(blocks: list[Block], axis: int) -> Iterator[Span]:
    reach = None
    for start, end in sorted(span(block, axis) for block in blocks):
        if reach is not None and start > reach:
            yield Span(reach, start)
        reach = end if reach is None else max(reach, end)


def _continues(left: Box, right: Box) -> bool:
    """The detector sometimes cuts a line at a wide space."""
    height = min(left.height, right.height)
    gap = -_span(left, ACROSS).overlap(_span(right, ACROSS))
    alike = max(left.height, right.height) < 1.6 * height
    return alike and abs(left.y - right.y) < 0.3 * height and gap < 0.7 * height


def _lies_below(upper: Box, lower: Box) -> bool:
    height = min(upper.height, lower.height)
    return (
        max(upper.height, lower.height) < 2 * height
        and _share_columns(upper, lower)
        and _span(upper, DOWN).overlap(_span(lower, DOWN)) > -0.9 * height
    )


def _share_columns(one: Box, other: Box) -> bool:
    return _span(one, ACROSS).overlap(_span(other, ACROSS)) > 0


def _join_row(row: list[Line]) -> Line:
    if len(row) == 1:
        return row[0]
    first, last = row[0].box, row[-1].box
    left, right = first.x - first.width / 2, last.x + last.width / 2
    box = Box((left + right) / 2, (first.y + last.y) / 2, right - left, max(first.height, last.height), first.tilt)
    return Line(" ".join(line.text for line in row), min(line.confidence for line in row), box)
