"""One input, be it a file, a pipe or standard input, opened for a decoder."""

import errno
import io
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import PurePath
from typing import BinaryIO, cast

from cvtool.errors import InputError, reason
from cvtool.media.kinds import SIGNATURE_LENGTH

STANDARD_STREAM = "-"
_LONGEST_MP4_PREAMBLE = _CHUNK = 1 << 20


@dataclass(frozen=True)
class Source:
    path: str
    """As the user spelled it."""
    name: PurePath
    """Where files made from this input go, relative to the output folder."""
    problem: str | None = None
    """Why it cannot be read, if that was already clear when it was listed."""

    @property
    def suffix(self) -> str:
        return self.name.suffix.lower()

    @property
    def is_pipe(self) -> bool:
        return is_pipe(self.path)

    def open(self) -> tuple[BinaryIO, bytes]:
        """The stream at its start, and its first bytes. A pipe is not read further than need be."""
        if self.problem:
            raise InputError(self.problem)
        try:
            if self.path == STANDARD_STREAM:
                file = open(os.dup(sys.stdin.fileno()), "rb")
            else:
                file = open(self.path, "rb")
            signature = file.read(SIGNATURE_LENGTH)
            if not signature:
                file.close()
                raise InputError("the file is empty")
            if not file.seekable():
                return _rewind_pipe(file, signature), signature
            file.seek(0)
            return file, signature
        except FileNotFoundError as error:
            raise InputError(not_found(self.path)) from error
        except (OSError, ValueError) as error:
            raise InputError(reason(error)) from error


def not_found(path: str) -> str:
    return os.strerror(errno.ENOENT) + _likely_mistake(path)


def _likely_mistake(missing: str) -> str:
    if "://" in missing:
        return "; cvtool opens no URLs: pipe it to -, with curl or `ffmpeg -i URL -c copy -f mpegts -`"
    if missing.startswith('{"'):
        return "; to list the inputs of records, pipe them through `cvtool convert - --to paths`"
    if "*" in missing:
        return "; the shell found no match, or the pattern is in quotes: name the folder instead"
    return ""


def is_pipe(path: str) -> bool:
    """Or anything else that can be read only once."""
    is_stored = os.path.isfile(path) or os.path.isdir(path)
    return path == STANDARD_STREAM or (not is_stored and os.path.exists(path))


def spooled(pipe: BinaryIO, advice: str = "name the file, or set TMPDIR") -> BinaryIO:
    """All of a pipe, as a file that can be read in any order."""
    copy, folder = tempfile.TemporaryFile(), tempfile.gettempdir()
    with pipe:
        while chunk := pipe.read(_CHUNK):
            if copy.tell() > shutil.disk_usage(folder).free:  # it may never end
                copy.close()
                raise InputError(f"the pipe has filled half of the room in {folder}; {advice}")
            copy.write(chunk)
    copy.seek(0)
    return copy


def _rewind_pipe(pipe: io.BufferedReader, start: bytes) -> BinaryIO:
    """Puts `start` back. An MP4 whose index follows its frames must arrive whole to be read."""
    position, box = 0, start[4:8]
    while box in (b"ftyp", b"free", b"wide", b"skip", b"uuid"):
        length = int.from_bytes(start[position : position + 4])
        position += length
        if length < 8 or position > _LONGEST_MP4_PREAMBLE:
            break
        start += pipe.read(max(0, position + 8 - len(start)))
        box = start[position + 4 : position + 8]
    rewound = cast(BinaryIO, _RewoundPipe(start, pipe))
    return spooled(rewound) if box == b"mdat" else rewound


class _RewoundPipe(io.RawIOBase):
    """Reads return what has arrived, without waiting for a buffer to fill."""

    def __init__(self, start: bytes, pipe: io.BufferedReader) -> None:
        self._start = io.BytesIO(start)
        self._pipe = pipe

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1, /) -> bytes:
        return self._start.read(size) or self._pipe.read1(size)

    def close(self) -> None:
        self._pipe.close()
        super().close()
