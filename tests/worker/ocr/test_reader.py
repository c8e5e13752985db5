import os
import random
import subprocess
import sys
from itertools import count

import pytest
from PIL import Image, ImageDraw, ImageSequence

from pctl.worker.ocr.reader import AHEAD, Reader
from tests.pictures import encoded, meme, write

SENTENCES = [
    "They raised your taxes again last spring",
    "and nobody in that building asked you",
    "so remember their names when you vote",
]


def blank(width, height):
    return Image.new("RGB", (width, height), "white")


def test_readings_come_in_order_and_a_bad_picture_stops_nothing(reader):
    pictures = [encoded(meme("THEY LIED", "TO ALL OF US")), b"<html>", blank(300, 200), meme("VOTE NOW")]
    readings = list(reader.read_all(pictures))
    assert [reading.status for reading in readings] == ["ok", "damaged", "empty", "ok"]
    assert [reading.text for reading in readings] == ["THEY LIED\n\nTO ALL OF US", "", "", "VOTE NOW"]
    assert [bool(reading.problem) for reading in readings] == [False, True, False, False]


def test_the_text_depends_on_neither_neighbours_nor_threads(reader):
    texts = [f"{'NEVER ' * (number % 3)}FORGET {number}" for number in range(10, 22)]
    pictures = [encoded(meme(text, size=(400 + 30 * place, 300)), "JPEG") for place, text in enumerate(texts)]
    assert [reading.text for reading in reader.read_all(pictures)] == texts
    assert [reading.text for reading in Reader(threads=3).read_all(pictures[::-1])] == texts[::-1]


def test_an_endless_stream_is_taken_only_a_few_pictures_ahead(reader):
    taken = count()
    next(reader.read_all(b"" for _ in taken))
    assert next(taken) == AHEAD


def test_an_image_is_read_as_it_was_when_it_was_given(reader, tmp_path):
    meme("FIRST").save(tmp_path / "two.gif", append_images=[meme("SECOND")])
    with Image.open(tmp_path / "two.gif") as image:
        assert [reading.text for reading in reader.read_all(ImageSequence.Iterator(image))] == ["FIRST", "SECOND"]


@pytest.mark.parametrize("size", [(1, 1), (1, 3000), (3000, 2), (31, 33), (900, 700)])
def test_noise_of_any_shape_is_empty(read, size):
    noise = Image.frombytes("RGB", size, random.Random(0).randbytes(3 * size[0] * size[1]))
    assert read(noise).status == "empty"


@pytest.mark.parametrize("colour", ["white", "black", "grey"])
def test_text_on_a_transparent_background_is_read(read, colour):
    sticker = write(Image.new("RGBA", (400, 200)), "WAKE UP", (30, 60), 60, colour)
    assert read(encoded(sticker, "WEBP")).text == "WAKE UP"


@pytest.mark.parametrize("degrees", [-25, 12, 90, -90, 180])
def test_tilted_and_turned_lines_are_read(read, degrees):
    picture = write(blank(500, 500), "NO MORE LIES", (250, 250), 44, anchor="mm")
    assert read(picture.rotate(degrees, Image.Resampling.BICUBIC, fillcolor="white")).text == "NO MORE LIES"


def test_small_type_under_a_headline_is_read(read):
    picture = write(blank(1920, 1080), "WAKE UP", (100, 60), 200)
    write(picture, "\n".join(SENTENCES), (100, 600), 15)
    assert read(picture).text == "WAKE UP\n\n" + "\n".join(SENTENCES)


def test_a_tall_screenshot_is_read_from_top_to_bottom_with_each_line_once(read):
    lines = [f"{number} {SENTENCES[number % 3]}" for number in range(10, 34)]
    picture = blank(700, 6000)
    for place, line in enumerate(lines):
        write(picture, line, (30, 50 + 247 * place), 16)
    assert read(picture).text.split("\n\n") == lines


def test_narrow_spaces_between_capitals_are_restored(read):
    picture, left = Image.new("RGB", (1100, 300), (60, 90, 130)), 20
    for word in ("WHEN", "I", "THINK", "I", "HAVE", "SEEN", "IT", "ALL"):
        mask = write(Image.new("L", (400, 100)), word, (0, 0), 60, "white")
        mask = mask.crop((mask.getbbox()[0], 0, mask.getbbox()[2], 100))
        picture.paste("white", (left, 40), mask)
        left += mask.width + 20
    assert read(picture.resize((600, 300))).text == "WHEN I THINK I HAVE SEEN IT ALL"


def panels(columns, rows, captions):
    """`captions` holds a top and a bottom caption for each panel, in reading order."""
    picture = blank(400 * columns, 400 * rows)
    for place, (top, bottom) in enumerate(captions):
        panel = meme(top, bottom, (400, 400), (40 + 30 * place, 90, 130))
        ImageDraw.Draw(panel).rectangle((0, 0, 399, 399), outline="white", width=3)
        picture.paste(panel, (400 * (place % columns), 400 * (place // columns)))
    return picture


@pytest.mark.parametrize(
    ("columns", "rows", "captions"),
    [
        (2, 1, [("WHAT THEY\nPROMISED", ""), ("WHAT WE\nGOT", "")]),
        (2, 1, [("THEN", "CHEAP GAS"), ("NOW", "NO GAS")]),
        (2, 2, [("ONE", "TWO"), ("THREE", "FOUR"), ("FIVE", "SIX"), ("SEVEN", "EIGHT")]),
    ],
)
def test_panels_are_read_one_after_another(read, columns, rows, captions):
    assert read(panels(columns, rows, captions)).text == "\n\n".join(text for pair in captions for text in pair if text)


def test_watermarks_and_handles_are_left_out(read):
    picture = meme("THEY LIED TO US", size=(720, 540))
    write(picture, "example.com", (8, 515), 16, "white")
    write(picture, "@some_page", (500, 300), 28, "white")
    write(picture, "Daily Memes", (580, 500), 18, "white")
    assert read(picture).text == "THEY LIED TO US"


HOST = """
import logging, os, sys, warnings
import numpy
from PIL import Image, ImageFile

def state():
    root = logging.getLogger()
    pillow = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, "HEIF" in Image.OPEN
    return dict(os.environ), list(warnings.filters), root.level, list(root.handlers), pillow

reached = []
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request", "subprocess.Popen", "os.fork"):
        reached.append(event)
        raise OSError(event)
sys.addaudithook(refuse)

before = state()
from pctl.worker.ocr.reader import Reader
print(next(Reader().read_all([sys.stdin.buffer.read()])).text)
assert state() == before and not reached, reached
assert not {"torch", "transformers", "rapidocr"} & set(sys.modules)
"""


def test_reading_leaves_no_trace_in_the_program_the_home_folder_or_the_network(tmp_path):
    environment = {"HOME": str(tmp_path), "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    picture = encoded(meme("VOTE NOW"), "HEIF")
    done = subprocess.run([sys.executable, "-c", HOST], input=picture, env=environment, capture_output=True)
    assert (done.stdout, done.stderr) == (b"VOTE NOW\n", b"")
    assert not list(tmp_path.iterdir())
