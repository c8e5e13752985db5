"""From a picture file, whatever its suffix says, to upright RGB pixels."""

import threading
from contextlib import nullcontext, suppress
from io import BytesIO

import numpy as np
from PIL import ExifTags, Image
from PIL.AvifImagePlugin import AvifImageFile
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile
from pillow_heif import HeifImageFile

from pctl.shared.errors import InputError
from pctl.shared.pictures import picture_format

MAX_PIXELS = 65_000_000
"""A phone's 64 megapixels pass. A picture with more is refused from its header."""
MAX_SIDE = 65_535
LARGE_PIXELS = 10_000_000
"""A process decodes one picture of this size at a time, so that the peak of memory does not grow with its threads."""
MAX_ANIMATION_PIXELS = 200_000_000
"""A frame is decoded after all that precede it. If those hold more pixels than this, an earlier one is read."""

# No other decoder runs. `Image.open` is not used: it knows HEIC only once that is registered for the whole process.
DECODERS: dict[str, type[ImageFile]] = {
    "JPEG": JpegImageFile,
    "PNG": PngImageFile,
    "WEBP": WebPImageFile,
    "GIF": GifImageFile,
    "AVIF": AvifImageFile,
    "HEIF": HeifImageFile,
    "BMP": BmpImageFile,
}
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""What undoes each EXIF orientation."""

_large_picture = threading.Lock()


def decode(picture: bytes | Image.Image, short_side: int) -> Image.Image:
    """A new RGB image, shrunk by the largest whole factor that leaves `short_side` pixels on its shorter side.

    Of an animated file that is a middle frame, and of a Pillow image its current frame. Raises `InputError`.
    """
    try:
        image = _open(picture) if isinstance(picture, bytes) else picture
        _check_size(image)
        with _large_picture if image.width * image.height > LARGE_PIXELS else nullcontext():
            if image is not picture:
                _seek_middle(image)
                if image.format == "JPEG":
                    image.draft(None, (short_side, short_side))
            image.load()
            turn = _turn(image)
            image = _to_rgb(image).reduce(max(1, min(image.size) // short_side))
        return image if turn is None else image.transpose(turn)
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise InputError("The picture has too many pixels. Scale it down.") from error
    except Exception as error:  # The decoders raise errors of a dozen unrelated types.
        raise InputError("The picture is cut short or corrupt.") from error


def thumbnail(data: bytes, side: int) -> bytes | None:
    """A JPEG that fits a square of `side` pixels and has no metadata, or None if the picture is damaged."""
    try:
        image = decode(data, side)
    except InputError:
        return None
    image.thumbnail((side, side))
    image.info.clear()
    image.save(file := BytesIO(), "JPEG", quality=80)
    return file.getvalue()


def _open(data: bytes) -> ImageFile:
    if name := picture_format(data):
        return DECODERS[name](BytesIO(data))
    raise InputError("The file is not a JPEG, PNG, WebP, GIF, AVIF, HEIC or BMP picture.")


def _check_size(image: Image.Image) -> None:
    width, height = image.size
    if not width * height:
        raise InputError("The picture has no pixels.")
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise InputError(
            f"The picture has too many pixels: {width:,} by {height:,}. "
            f"Scale it down to {MAX_PIXELS:,} pixels, and {MAX_SIDE:,} on a side."
        )


def _seek_middle(image: Image.Image) -> None:
    if image.format == "HEIF":  # Its other frames are other pictures, and it opens at the primary one.
        return
    pixels = 0
    for frame in range(1, getattr(image, "n_frames", 1) // 2 + 1):
        pixels += image.width * image.height
        if pixels > MAX_ANIMATION_PIXELS:
            return
        image.seek(frame)
        _check_size(image)  # A GIF's frame may be larger than its header says.


def _turn(image: Image.Image) -> Image.Transpose | None:
    with suppress(Exception):  # Broken metadata leaves the pixels readable.
        return UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Pillow would clip the values at 255.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    image = image if image.mode == "RGBA" else image.convert("RGBA")
    # The background is the shade that the visible pixels use least, so that both white and black text show.
    shades = image.convert("L").histogram(image.getchannel("A"))
    shade = min((255, 0, 128), key=lambda shade: sum(shades[max(0, shade - 64) : shade + 64]))
    flat = Image.new("RGB", image.size, (shade,) * 3)
    flat.paste(image, mask=image)
    return flat
