"""Frames from any input, whatever its name claims it is."""

from collections.abc import Iterator

from cvtool.media.frame import Frame
from cvtool.media.image import read_image
from cvtool.media.kinds import is_image
from cvtool.media.sampling import Wanted
from cvtool.media.source import Source


def read_frames(
    source: Source, threads: int = 1, keep_sound: bool = False, wanted: Wanted | None = None
) -> Iterator[Frame]:
    """Raises InputError, after any good frames, if the input is bad. Frames not `wanted` may be left out."""
    file, signature = source.open()
    if is_image(signature, source.suffix):
        yield from read_image(file)
    else:
        from cvtool.media.video import Video  # FFmpeg takes longer to load than a photo to decode

        yield from Video(file, threads, keep_sound).frames(wanted)
