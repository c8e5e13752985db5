"""Draws memes for tests, in a font that comes with matplotlib."""

from importlib.metadata import distribution
from io import BytesIO

import pillow_heif
from PIL import Image, ImageDraw, ImageFont

FONT = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans-Bold.ttf")


def meme(top="", bottom="", size=(480, 360), background=(60, 90, 130)):
    """White captions with a black outline, each as large as fits. A caption may have line breaks."""
    image = Image.new("RGB", size, background)
    for caption, y, anchor in ((top, 0.05, "ma"), (bottom, 0.95, "md")):
        if caption:
            widest = max(map(ImageFont.truetype(FONT, 100).getlength, caption.splitlines()))
            type_size = min(size[1] / 9, 88 * size[0] / widest)
            write(image, caption, (size[0] / 2, y * size[1]), type_size, "white", anchor, outline="black")
    return image


def write(image, text, at, size, colour="black", anchor="la", outline=None):
    """Draw on the image, and return it. `anchor` is as in Pillow: by default `at` is the top left corner."""
    style = {"align": "center" if anchor[0] == "m" else "left", "spacing": size / 4}
    if outline:
        style |= {"stroke_fill": outline, "stroke_width": max(1, round(size / 16))}
    ImageDraw.Draw(image).text(at, text, colour, ImageFont.truetype(FONT, size), anchor, **style)
    return image


def encoded(image, kind="PNG", **options):
    """The content of a file. `kind` is Pillow's name for the format, or HEIF."""
    file = BytesIO()
    if kind == "HEIF":
        pillow_heif.from_pillow(image).save(file, **options)
    else:
        image.save(file, kind, **options)
    return file.getvalue()
