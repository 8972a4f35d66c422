"""MOTChallenge text: a line per object and frame, and a file per video."""

from collections.abc import Iterator
from contextlib import ExitStack

from cvtool.errors import InputError
from cvtool.formats.writer import Result, Writer
from cvtool.media.source import Source
from cvtool.records import Object
from cvtool.regions import objects_in


class MotWriter(Writer):
    def write(self, source: Source, results: Iterator[Result]) -> None:
        with ExitStack() as stack:
            file = None
            for result in results:
                record = result.record
                if record.error is not None:
                    continue
                if record.frame is None:
                    raise InputError("is an image, but mot holds the frames of a video; add --only videos")
                file = file or stack.enter_context(self.output.create_for(source, ".txt"))
                file.write("".join(_line(record.frame, found) for found in objects_in(record, True)).encode())
                file.flush()


def _line(frame: int, found: Object) -> str:
    """Frames and pixels count from 1. An id of -1 is a detection without a track, as in det.txt."""
    left, top, right, bottom = found.box
    box = ",".join(f"{value:.2f}" for value in (left + 1, top + 1, right - left, bottom - top))
    number = -1 if found.track_id is None else found.track_id
    return f"{frame + 1},{number},{box},{1 if found.score is None else found.score},-1,-1,-1\n"
