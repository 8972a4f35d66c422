"""Writes images: one picture, the pages of a TIFF, or an animation."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, BinaryIO

from PIL import Image, TiffImagePlugin

from cvtool.errors import InputError, reason
from cvtool.media.frame import Pixels
from cvtool.media.image import ImageFrame, enable_heif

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


def save_picture(file: BinaryIO, suffix: str, picture: Image.Image, **settings: Any) -> None:
    name = FORMAT_OF_SUFFIX[suffix]
    if name == "HEIF":
        enable_heif()
    try:
        picture.save(file, name, **_SETTINGS.get(name, {}), **settings)
    except (ValueError, RuntimeError) as error:  # such as a side longer than the format allows
        raise InputError(f"cannot be saved as {name}: {reason(error)}") from error


def write_image(file: BinaryIO, suffix: str, frames: Iterable[tuple[Pixels, ImageFrame]]) -> None:
    """Saves new pixels for each frame of an image. Of its metadata only the colour profile is kept."""
    pictures = ((Image.fromarray(pixels), frame) for pixels, frame in frames)
    first, frame = next(pictures)
    name = FORMAT_OF_SUFFIX[suffix]
    if frame.index is None:
        save_picture(file, suffix, first, icc_profile=frame.colour_profile)
    elif name == "TIFF" and file.seekable():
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
