import struct
import zlib
from contextlib import suppress
from functools import cache
from io import BytesIO

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from pctl.shared.errors import InputError
from pctl.worker.ocr.decoding import decode, thumbnail
from tests.pictures import encoded, meme

KINDS = ["JPEG", "PNG", "WEBP", "GIF", "AVIF", "HEIF", "BMP"]
PICTURE = meme("THEY LIED", size=(160, 96))


@cache
def sample(kind):
    return encoded(PICTURE, kind)


def looks_like(data, expected):
    found = decode(data, 1000)
    assert (found.mode, found.size) == ("RGB", expected.size)
    return np.abs(np.asarray(found, float) - np.asarray(expected.convert("RGB"))).mean() < 3


def oriented(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif.tobytes()


@pytest.mark.parametrize("kind", KINDS)
def test_each_format_is_known_by_its_content(kind):
    assert looks_like(sample(kind), PICTURE)


@pytest.mark.parametrize(("mode", "kind"), [("CMYK", "JPEG"), ("L", "JPEG"), ("P", "PNG"), ("LA", "PNG"), ("1", "PNG")])
def test_other_colour_modes_become_rgb(mode, kind):
    assert looks_like(encoded(PICTURE.convert(mode), kind), PICTURE.convert(mode))


def test_sixteen_bits_are_scaled_and_not_clipped():
    grey = PICTURE.convert("L")
    assert looks_like(encoded(Image.fromarray(np.asarray(grey, np.uint16) * 257)), grey)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_is_undone(orientation):
    data = encoded(PICTURE, exif=oriented(orientation))
    assert looks_like(data, ImageOps.exif_transpose(Image.open(BytesIO(data))))


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "AVIF", "HEIF"])
def test_a_phone_s_picture_is_turned_once(kind):
    assert looks_like(encoded(PICTURE.transpose(Image.Transpose.ROTATE_90), kind, exif=oriented(6)), PICTURE)


def test_broken_exif_leaves_the_picture_readable():
    assert looks_like(encoded(PICTURE, exif=b"Exif\0\0nonsense"), PICTURE)


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "PNG", "AVIF"])
def test_an_animation_gives_its_middle_frame(kind):
    first, *rest = (Image.new("RGB", (32, 32), (shade,) * 3) for shade in (0, 60, 120, 180, 240))
    assert looks_like(encoded(first, kind, save_all=True, append_images=rest), rest[1])


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_large_picture_is_shrunk_but_a_long_one_is_not(kind):
    assert decode(encoded(Image.new("L", (600, 400)), kind), 100).size == (150, 100)
    assert decode(encoded(Image.new("L", (150, 4000)), kind), 100).size == (150, 4000)


def test_the_caller_s_image_is_left_as_it_was():
    image = Image.open(BytesIO(sample("JPEG")))
    assert decode(image, 24).size == (40, 24)
    assert image.size == PICTURE.size


@pytest.mark.parametrize("data", [b"", b"<svg/>", b"%!PS-Adobe-3.0 EPSF-3.0", sample("TIFF"), sample("PPM")], ids=len)
def test_no_other_decoder_runs(data):
    with pytest.raises(InputError, match="not a JPEG, PNG"):
        decode(data, 1000)


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_is_cut_short_is_refused_rather_than_read_in_part(kind):
    with pytest.raises(InputError, match="cut short or corrupt"):
        decode(sample(kind)[: len(sample(kind)) * 3 // 4], 1000)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [(9000, 9000), (12_000, 12_000), (60_000, 60_000), (1, 100_000)])
def test_too_many_pixels_are_refused_from_the_header(size):
    data = sample("PNG")
    header = b"IHDR" + struct.pack(">II", *size) + data[24:29]
    with pytest.raises(InputError, match=f"too many pixels: {size[0]:,} by {size[1]:,}"):
        decode(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:], 1000)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(KINDS), st.integers(0, 400), st.binary(min_size=1, max_size=3))
def test_a_corrupt_file_gives_pixels_or_an_input_error(kind, place, noise):
    data = sample(kind)
    with suppress(InputError):
        assert decode(data[:place] + noise + data[place + len(noise) :], 50).mode == "RGB"


def test_a_thumbnail_is_a_small_upright_jpeg_without_metadata():
    data = encoded(PICTURE, "JPEG", exif=oriented(6), comment="private")
    small = Image.open(BytesIO(thumbnail(data, 80)))
    assert (small.format, small.size) == ("JPEG", (48, 80))
    assert not {"exif", "comment"} & set(small.info)
    assert thumbnail(data[:300], 80) is None
