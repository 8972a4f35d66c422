"""The base of formats that write a changed copy of each input: images give images, videos videos."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import chain
from typing import cast

from cvtool.errors import InputError
from cvtool.formats.writer import Result, Writer
from cvtool.media.frame import Frame, Pixels
from cvtool.media.image import ImageFrame
from cvtool.media.image_writer import FORMAT_OF_SUFFIX, SUFFIXES, write_image
from cvtool.media.source import Source
from cvtool.media.video import VideoFrame
from cvtool.media.video_writer import CONTAINERS, VideoWriter
from cvtool.records import Record


class CopyWriter(Writer):
    @abstractmethod
    def render(self, record: Record, frame: Frame) -> Pixels:
        """The RGB picture that takes the place of `frame`."""

    def write(self, source: Source, results: Iterator[Result]) -> None:
        rendered = (
            (self.render(result.record, result.frame), result.frame) for result in results if result.frame
        )
        first = next(rendered, None)
        if first is None:
            return
        suffix = self._suffix(source, first[1])
        with self.output.create_for(source, suffix) as file:
            if isinstance(first[1], VideoFrame):
                video = VideoWriter(file, suffix, first[1])
                for pixels, frame in chain([first], rendered):
                    video.add(pixels, cast(VideoFrame, frame))
                video.close()
            else:
                write_image(file, suffix, cast(Iterator[tuple[Pixels, ImageFrame]], chain([first], rendered)))

    def _suffix(self, source: Source, frame: Frame) -> str:
        """That of the file asked for; else the input's, if we can write it; else the nearest."""
        if isinstance(frame, ImageFrame):
            kind, writable = "an image", tuple(FORMAT_OF_SUFFIX)
            suitable = SUFFIXES.get(frame.format, SUFFIXES["PNG"])
        else:
            kind = "a video"
            writable = suitable = tuple(CONTAINERS)
        if self.output.file:
            if self.output.file.suffix.lower() not in writable:
                raise InputError(f"is {kind}, so the output's name should end in {suitable[0]}")
            return self.output.file.suffix.lower()
        return source.suffix if source.suffix in suitable else suitable[0]
