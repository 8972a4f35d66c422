"""The base of formats that write a changed copy of each input: images give images, videos videos."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import chain
from typing import cast

import numpy as np
from PIL import Image

from cvtool.errors import InputError
from cvtool.formats.registry import MOVIE_SUFFIXES
from cvtool.formats.writer import PreparingWriter, Result
from cvtool.media.frame import Frame, Pixels
from cvtool.media.image import ImageFrame
from cvtool.media.image_writer import FORMAT_OF_SUFFIX, SUFFIXES, encoded, write_sequence
from cvtool.media.source import Source
from cvtool.records import Record


class CopyWriter(PreparingWriter[bytes | Image.Image | Pixels]):
    @abstractmethod
    def render(self, record: Record, frame: Frame) -> Image.Image | Pixels:
        """The RGB picture that takes the place of `frame`. For an image, it is Pillow's."""

    def make(self, record: Record, frame: Frame) -> bytes | Image.Image | Pixels:
        """The whole file, if `frame` is all of it; else what its encoder takes."""
        picture = self.render(record, frame)
        if not isinstance(frame, ImageFrame):
            return np.asarray(picture)
        assert isinstance(picture, Image.Image)
        if frame.index is None:
            return encoded(picture, self._suffixes(frame)[0], frame.colour_profile)
        return picture

    def write(self, source: Source, results: Iterator[Result]) -> None:
        rest = ((self.made_for(result), result.frame) for result in results if result.frame)
        first = next(rest, None)
        if first is None:
            return
        (copy, frame), copies = first, chain([first], rest)
        suffixes = self._suffixes(frame)
        suffix = source.suffix if source.suffix in suffixes else suffixes[0]
        with self.output.create_for(source, suffix) as file:
            if isinstance(copy, bytes):
                file.write(copy)
            elif isinstance(copy, Image.Image):
                write_sequence(file, suffix, cast(Iterator[tuple[Image.Image, ImageFrame]], copies))
            else:
                from cvtool.media.video import VideoFrame  # FFmpeg is slow to load
                from cvtool.media.video_writer import VideoWriter

                video = VideoWriter(file, suffix, cast(VideoFrame, frame))
                for pixels, shown in cast(Iterator[tuple[Pixels, VideoFrame]], copies):
                    video.add(pixels, shown)
                video.close()

    def _suffixes(self, frame: Frame) -> tuple[str, ...]:
        """That of the file asked for; else those of the input's format, or of the nearest writable one."""
        if isinstance(frame, ImageFrame):
            kind, writable = "an image", tuple(FORMAT_OF_SUFFIX)
            suitable = SUFFIXES.get(frame.format, SUFFIXES["PNG"])
        else:
            kind = "a video"
            writable = suitable = MOVIE_SUFFIXES
        if not self.output.file:
            return suitable
        if self.output.file.suffix.lower() not in writable:
            raise InputError(f"is {kind}, so the output's name should end in {suitable[0]}")
        return (self.output.file.suffix.lower(),)
