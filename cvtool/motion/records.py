"""The JSON lines of `cvtool mvextract`."""

from cvtool.motion.extraction import MotionFrame, Origin
from cvtool.motion.vectors import FrameType
from cvtool.records import Box, PathRecord, Record


class MotionRecord(Record, kw_only=True):
    type: FrameType
    origin: Origin
    vector_count: int
    mean_motion: float | None
    """None where the frame says nothing about motion."""


class EventRecord(PathRecord, kw_only=True):
    start: float
    end: float
    peak: float
    peak_time: float
    box: Box


def frame_record(file: str, frame: MotionFrame) -> MotionRecord:
    motion, (width, height) = frame.motion, frame.size
    return MotionRecord.about(
        file,
        frame=frame.index,
        time=round(frame.time, 6),
        width=width,
        height=height,
        type=motion.type,
        origin=motion.origin,
        vector_count=motion.count,
        mean_motion=None if motion.mean is None else round(motion.mean, 4),
    )
