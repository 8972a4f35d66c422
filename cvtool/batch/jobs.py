"""Turns inputs, or records about them, into the jobs that the pipeline runs."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby

from cvtool.batch.inputs import Inputs
from cvtool.batch.pipeline import Job
from cvtool.errors import InputError
from cvtool.formats.writer import Result
from cvtool.media.frame import Frame
from cvtool.media.reading import read_frames
from cvtool.media.sampling import Sampling
from cvtool.media.source import STANDARD_STREAM, Source
from cvtool.records import Record


def jobs_from_media(
    sources: Iterable[Source], sampling: Sampling, threads: int, keep_sound: bool
) -> Iterator[Job]:
    """A blank record for each chosen frame of each input."""

    def blank_results(source: Source) -> Iterator[Result]:
        for frame in sampling.select(read_frames(source, threads, keep_sound)):
            time = None if frame.time is None else round(frame.time, 6)
            yield Result(Record.about(source.path, frame=frame.index, time=time), frame)

    return ((source, blank_results(source)) for source in sources)


def jobs_from_records(
    records: Iterable[Record], inputs: Inputs, with_frames: bool, threads: int = 1, keep_sound: bool = False
) -> Iterator[Job]:
    """Records made earlier, input by input, each with its picture if `with_frames`."""
    for file, group in groupby(records, key=lambda record: record.file):
        source, results = inputs.source(file), map(Result, group)
        yield source, _with_frames(results, source, threads, keep_sound) if with_frames else results


def _with_frames(
    results: Iterable[Result], source: Source, threads: int, keep_sound: bool
) -> Iterator[Result]:
    frames: Iterator[Frame] = iter(())
    frame = None
    for result in results:
        record = result.record
        if record.error is not None:
            yield result
            continue
        if source.path == STANDARD_STREAM:
            raise InputError("its pixels came from standard input and cannot be read again")
        wanted = record.frame or 0
        if frame is None or wanted <= (frame.index or 0):
            frames = read_frames(source, threads, keep_sound)
        frame = next((later for later in frames if (later.index or 0) >= wanted), None)
        if frame is None or (frame.index or 0) != wanted:
            raise InputError(f"has no frame {wanted}")
        yield Result(record, frame)
    if keep_sound and frame and frame.time is not None:
        with suppress(InputError):  # the records tell of any damage
            deque(frames, maxlen=0)  # reads the sound that follows the last frame
