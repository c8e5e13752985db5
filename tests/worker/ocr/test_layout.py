import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pctl.worker.ocr.detection import Box
from pctl.worker.ocr.layout import group_into_blocks, in_reading_order
from pctl.worker.ocr.recognition import Line
from pctl.worker.ocr.watermarks import without_marks

PLAIN = np.zeros((1000, 1000, 3), np.uint8)


def line(text, x, y, height=60):
    return Line(text, 1, Box(x, y, 0.4 * height * (len(text) + 1), height, 0))


def texts(blocks):
    return ["/".join(line.text for line in block) for block in blocks]


def ordered(lines):
    return texts(in_reading_order(group_into_blocks(lines), PLAIN))


def test_a_heading_does_not_join_the_columns_under_it():
    columns = [line("left one", 300, 160), line("right one", 700, 158), line("left two", 300, 220)]
    lines = [*columns, line("right two", 700, 218), line("a heading over both columns", 500, 100)]
    assert ordered(lines) == ["a heading over both columns", "left one/left two", "right one/right two"]


def test_a_line_that_was_found_in_pieces_is_joined():
    assert ordered([line("lied", 420, 98), line("they", 300, 100), line("to us", 360, 160)]) == ["they lied/to us"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 1000), st.integers(0, 1000), st.integers(2, 400)), max_size=20))
def test_ordering_keeps_every_line_once(places):
    lines = [line(f"w{number}", *place) for number, place in enumerate(places)]
    assert sorted(" ".join(ordered(lines)).replace("/", " ").split()) == sorted(line.text for line in lines)


def kept(*block):
    caption = line("THEY LIED TO ALL OF US ABOUT IT ALL", 500, 100)
    return texts(without_marks([[caption], list(block)], 1000, 1000))[1:]


@pytest.mark.parametrize(
    "mark",
    [
        line("example.com", 500, 500),
        line("Facebook.com/somepage", 500, 500),
        line("f @some_page", 500, 500),
        line("made with mematic", 500, 500),
        line("6:50 PM · 13 Oct 20", 500, 500),
        line("Daily Memes", 500, 500, 30),
        line("SomeMemePage", 500, 980),
        line("x", 500, 500),
    ],
    ids=lambda line: line.text,
)
def test_a_mark_is_left_out(mark):
    assert kept(mark) == []


@pytest.mark.parametrize(
    "message",
    [
        line("thanks @somebody", 500, 500),
        line("Register at example.org today", 500, 500),
        line("WAIT...COME BACK", 500, 500),
        line("THE END.NETWORKS LIE", 500, 500),
        line("9:00 - blame 2 neighbours", 500, 500),
        line("Why not?", 500, 500, 30),
        line("small type that has much to say", 500, 500, 30),
        line("ME", 500, 500),
        line("McCain", 500, 980),
    ],
    ids=lambda line: line.text,
)
def test_a_message_that_resembles_a_mark_stays(message):
    assert kept(message) == [message.text]


def test_a_post_loses_its_author_s_name_and_handle():
    assert kept(line("Some Body", 500, 500), line("@somebody", 500, 560), line("Vote now", 500, 620)) == ["Vote now"]
    assert kept(line("VOTE NOW", 500, 500), line("@somebody", 500, 560)) == ["VOTE NOW"]


def test_close_lines_whose_boxes_overlap_are_one_block():
    assert ordered([line("one", 300, 100), line("two", 300, 140), line("three", 300, 180)]) == ["one/two/three"]
