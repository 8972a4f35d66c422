"""Reads image files with Pillow: upright, in RGB, and only if they are whole."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import BinaryIO
from weakref import finalize

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from cvtool.errors import InputError, reason
from cvtool.media.colour import to_rgb
from cvtool.media.frame import Frame, Pixels, Size, check_size
from cvtool.media.source import spooled
from cvtool.media.watchdog import Watched

Image.MAX_IMAGE_PIXELS = None  # check_size applies our own, higher limit
warnings.filterwarnings("ignore", module=r"PIL\.")  # remarks on odd metadata

_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
_JPEG_FORMATS = ("JPEG", "MPO")
# The further pictures in MPO and HEIF files are previews and depth maps, which viewers do not show.
_SEQUENCE_FORMATS = ("TIFF", "GIF", "PNG", "WEBP", "AVIF")
# With more pixels than this for each that is wanted, copying them costs more than resizing them.
_LARGEST_EXCESS = 4
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class ImageFrame(Frame):
    """A picture that is decoded when first needed, on the thread that needs it."""

    def __init__(self, header: Image.Image) -> None:
        check_size(*header.size)
        self.pixel_count = header.width * header.height
        self.format = "JPEG" if header.format in _JPEG_FORMATS else str(header.format)
        self.colour_profile = header.info.get("icc_profile") if header.mode.startswith("RGB") else None
        self.duration = 0.0
        """Seconds on screen, in an animation."""
        self._header: Image.Image | None = header
        self._decoded: Image.Image | None = None

    @property
    def size(self) -> Size:
        return self._picture(None).size

    def pixels(self, size: Size | None = None) -> Pixels:
        picture = self._picture(size)
        if size and size != picture.size:
            picture = picture.resize(size, Image.Resampling.BILINEAR)
        return np.array(picture)

    def pixels_near(self, size: Size) -> Pixels:
        picture = self._picture(size)
        is_large = picture.width * picture.height > _LARGEST_EXCESS * size[0] * size[1]
        return self.pixels(size) if is_large else np.asarray(picture)

    def picture(self) -> Image.Image:
        return self._picture(None)

    def picture_to_change(self) -> Image.Image:
        return self.picture().copy()

    def detach(self) -> None:
        """Decodes now, so that the file can move on to its next page."""
        self._decoded = self._picture(None).copy()

    def _picture(self, size: Size | None) -> Image.Image:
        if self._header:
            self._decoded, self._header = _decode(self._header), None
        assert self._decoded
        return self._decoded


class JpegFrame(ImageFrame):
    """JPEG can be decoded straight to 1/2, 1/4 or 1/8 of its size, in a fraction of the time."""

    def __init__(self, header: Image.Image, file: BinaryIO) -> None:
        super().__init__(header)
        self._file = file
        self._is_sideways = _orientation(header) in (5, 6, 7, 8)
        self._size = self._turned(header.size)

    @property
    def size(self) -> Size:
        return self._size

    def picture_to_change(self) -> Image.Image:
        """Gives its own away: it can decode another."""
        picture, self._decoded = self.picture(), None
        picture.getexif().clear()  # which Pillow keeps apart from the other metadata
        return picture

    def _picture(self, size: Size | None) -> Image.Image:
        if size is None and self._decoded and self._decoded.size == self._size:
            return self._decoded
        image, self._header = self._header or _open(self._file), None
        if size:
            image.draft(None, self._turned(size))
        if not self._decoded or self._decoded.size != self._turned(image.size):
            self._decoded = _decode(image)
            _check_jpeg_is_whole(image, self._file)
        return self._decoded

    def _turned(self, size: Size) -> Size:
        return (size[1], size[0]) if self._is_sideways else size


def read_image(file: BinaryIO) -> Iterator[ImageFrame]:
    """The picture in `file`, or each of its pages or animation frames. Closes `file` when done."""
    file = file if file.seekable() else spooled(file)
    try:
        image = _open(file)
        with _decoding():
            if image.format in _SEQUENCE_FORMATS and getattr(image, "is_animated", False):
                yield from _read_sequence(image)
                file.close()
                return
            frame = JpegFrame(image, file) if image.format in _JPEG_FORMATS else ImageFrame(image)
    except BaseException:
        file.close()
        raise
    finalize(frame, file.close)
    yield frame


def _read_sequence(image: Image.Image) -> Iterator[ImageFrame]:
    time = 0.0
    for index in count():
        try:
            with Watched(image.width * image.height):
                image.seek(index)
        except EOFError:
            if index < getattr(image, "n_frames", 0):
                raise
            return
        frame = ImageFrame(image)
        frame.detach()
        frame.index, frame.progress = index, 0
        if image.format != "TIFF":
            # Browsers show a frame that has no duration for a tenth of a second.
            frame.time, frame.duration = time, (image.info.get("duration") or 100) / 1000
            time += frame.duration
        yield frame


def enable_heif() -> None:
    from pillow_heif import register_heif_opener

    register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


def _open(file: BinaryIO) -> Image.Image:
    with _decoding(), Watched():
        with suppress(UnidentifiedImageError):
            return Image.open(file, formats=_FORMATS)
        enable_heif()  # slow to import, so left until needed
        return Image.open(file, formats=("HEIF",))


def _decode(image: Image.Image) -> Image.Image:
    with _decoding(), Watched(image.width * image.height):
        image.load()
        turn = _UPRIGHT.get(_orientation(image))
        return to_rgb(image) if turn is None else to_rgb(image).transpose(turn)


def _orientation(image: Image.Image) -> int:
    with suppress(Exception):  # viewers show a picture with broken EXIF as it is stored
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def _check_jpeg_is_whole(image: Image.Image, file: BinaryIO) -> None:
    """If data is missing but the end marker is there, libjpeg silently fills in mid-grey.

    A grey last corner may also be genuine, so FFmpeg's stricter decoder has the last word.
    """
    corner = image.getpixel((image.width - 1, image.height - 1))
    if not {127, 128}.issuperset(corner if isinstance(corner, tuple) else [corner]):
        return
    import av

    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"err_detect": "explode"}
    file.seek(0)
    try:
        with Watched(image.width * image.height):
            decoder.decode(av.Packet(file.read()))
    except av.InvalidDataError as error:
        raise InputError("damaged image: part of the picture is missing") from error


@contextmanager
def _decoding() -> Iterator[None]:
    """Pillow's decoders raise errors of a dozen types on damaged files."""
    try:
        yield
    except InputError:
        raise
    except UnidentifiedImageError as error:
        raise InputError("damaged image: its header cannot be read") from error
    except Exception as error:
        raise InputError(f"damaged image: {reason(error)}") from error
