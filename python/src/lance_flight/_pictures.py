"""Pillow's images as the bytes of image files."""

import contextlib
import io
import sys
from pathlib import Path
from typing import Any

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


def file_of(image: Any) -> bytes:
    """Returns the file that an image was opened from if it has not changed since, and else a lossless encoding."""
    with contextlib.suppress(OSError):
        if getattr(image, "filename", None) and _shows(content := Path(image.filename).read_bytes(), image):
            return content
    encoded = io.BytesIO()
    is_film = getattr(image, "is_animated", False) and image.tell() == 0
    image.save(encoded, "PNG" if image.mode in _PNG_MODES else "TIFF", save_all=is_film)
    return encoded.getvalue()


def _shows(content: bytes, image: Any) -> bool:
    with sys.modules["PIL.Image"].open(io.BytesIO(content)) as original:
        traits = [(each.tell(), each.tobytes(), each.mode, each.size, each.getpalette()) for each in (original, image)]
    return traits[0] == traits[1]
