"""Image files, as the JPEG that a judge is sent and a view shows."""

from __future__ import annotations

import base64
import io
import re
from pathlib import Path
from typing import Any

from workbench.errors import InputError, missing_extra

SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".tif", ".tiff")
FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")
"""Pillow reads others too, some by starting another program."""
MAX_PIXELS = 80_000_000
MAX_SIDE_PX = 1280
EXAMPLE_SIDE_PX = 640
_JPEG_URL = re.compile(r"data:image/jpeg;base64,[\w+/=]+")


def read_image(path: str | Path) -> Any:
    """Return a Pillow image: upright, on white, and no larger than a model can use."""
    try:
        from PIL import Image, ImageOps
    except ImportError:
        raise missing_extra("slides", "Reading an image") from None

    too_large = InputError(f"The image has over {MAX_PIXELS // 10**6} million pixels.")
    try:
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height <= MAX_PIXELS:
                image.draft(None, (MAX_SIDE_PX, MAX_SIDE_PX))
                upright = ImageOps.exif_transpose(image)
                if upright.mode.startswith("I;16"):  # Converting would clip it to white.
                    upright = upright.point(lambda level: level / 257)
                upright = upright.convert("RGBA")
                upright.thumbnail((MAX_SIDE_PX, MAX_SIDE_PX))
                paper = Image.new("RGBA", upright.size, "white")
                return Image.alpha_composite(paper, upright).convert("RGB")
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError):
        raise InputError(
            "The image can't be read: it is empty, damaged or in another format. "
            "Expected PNG, JPEG, WebP, GIF, BMP or TIFF."
        ) from None
    raise too_large


def as_png(returned: Any) -> bytes | None:
    """Return a Pillow image or a matplotlib figure as PNG, or None for anything else."""
    content = io.BytesIO()
    if hasattr(returned, "getpixel"):
        (returned.convert("RGB") if returned.mode == "CMYK" else returned).save(content, "PNG")
    elif hasattr(returned, "savefig"):
        returned.savefig(content, format="png")
    else:
        return None
    return content.getvalue()


def jpeg(image: Any) -> bytes:
    """Return an image as JPEG, with colour at full resolution so that coloured text stays sharp."""
    image.save(content := io.BytesIO(), "JPEG", quality=85, subsampling=0)
    return content.getvalue()


def example_url(given: Any) -> str:
    """Return an image's path as a small JPEG in a data URL, and such a URL as it is."""
    if isinstance(given, str) and _JPEG_URL.fullmatch(given):
        return given
    if not isinstance(given, str | Path) or not (path := Path(given).expanduser()).is_file():
        raise InputError(f"There is no image file {given!r:.80}.")
    (image := read_image(path)).thumbnail((EXAMPLE_SIDE_PX, EXAMPLE_SIDE_PX))
    return data_url(jpeg(image))


def data_url(jpeg_bytes: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg_bytes).decode()}"
