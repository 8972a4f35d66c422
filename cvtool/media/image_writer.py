"""Writes images: one picture, the pages of a TIFF, or an animation."""

import io
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

from PIL import Image, TiffImagePlugin

from cvtool.errors import InputError, reason
from cvtool.media.image import ImageFrame, enable_heif
from cvtool.media.png import LAYOUTS, write_png
from cvtool.memory_file import memory_file

# Pillow's name of each format, and its suffixes, the usual one first.
SUFFIXES = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "PNG": (".png", ".apng"),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
    "GIF": (".gif",),
    "BMP": (".bmp",),
    "AVIF": (".avif",),
    "HEIF": (".heic", ".heif", ".hif"),
}
FORMAT_OF_SUFFIX = {suffix: name for name, suffixes in SUFFIXES.items() for suffix in suffixes}
_SETTINGS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 92},
    "PNG": {"compress_level": 2},
    "WEBP": {"quality": 92, "method": 2},
    "AVIF": {"quality": 85, "speed": 9},
    "HEIF": {"quality": 70, "enc_params": {"preset": "ultrafast"}},
}
# Pillow lets other threads run only while it encodes to a real file, which costs more to make.
_MOST_PIXELS_IN_MEMORY = 50_000


def save_picture(file: BinaryIO, suffix: str, picture: Image.Image, **settings: Any) -> None:
    """Takes away the metadata that came with `picture`, some of which Pillow would write."""
    name = FORMAT_OF_SUFFIX[suffix]
    for each in (picture, *settings.get("append_images", ())):
        each.info = {}
    if name == "PNG" and picture.mode in LAYOUTS and "save_all" not in settings:
        write_png(file, picture, **settings)
        return
    if name == "HEIF":
        enable_heif()
    try:
        picture.save(file, name, **_SETTINGS.get(name, {}), **settings)
    except (ValueError, RuntimeError) as error:  # such as a side longer than the format allows
        raise InputError(f"cannot be saved as {name}: {reason(error)}; try .png") from error


def encoded(picture: Image.Image, suffix: str, colour_profile: bytes | None) -> bytes:
    is_large = picture.width * picture.height > _MOST_PIXELS_IN_MEMORY
    with memory_file() if is_large and FORMAT_OF_SUFFIX[suffix] == "JPEG" else io.BytesIO() as file:
        save_picture(file, suffix, picture, icc_profile=colour_profile)
        file.seek(0)
        return file.read()


def write_sequence(file: BinaryIO, suffix: str, pictures: Iterator[tuple[Image.Image, ImageFrame]]) -> None:
    """Saves a new picture for each page or frame of an image."""
    first, frame = next(pictures)
    name = FORMAT_OF_SUFFIX[suffix]
    if name == "TIFF" and file.seekable():
        with TiffImagePlugin.AppendingTiffWriter(file) as pages:
            for picture, page in chain([(first, frame)], pictures):
                save_picture(pages, suffix, picture, icc_profile=page.colour_profile)
                pages.newFrame()
    elif name in ("GIF", "PNG", "WEBP", "AVIF"):
        rest = list(pictures)
        durations = [round(shown.duration * 1000) for _, shown in [(first, frame), *rest]]
        more = [picture for picture, _ in rest]
        save_picture(file, suffix, first, save_all=True, append_images=more, duration=durations, loop=0)
    else:
        raise InputError(f"has several frames, which {name} cannot hold; give -o a folder")
