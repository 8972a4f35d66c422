"""The hidden folder beside an output, which holds its lock and what later runs need to know of it."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from cvtool.errors import CvtoolError
from cvtool.locks import try_lock

SUFFIX = ".cvtool"
_LOCK = "lock"
_LONGEST_NAME_BYTES = 200
# A run that was just killed holds its lock until the system has taken its memory back.
_SECONDS_TO_WAIT = 0.5


class Sidecar:
    def __init__(self, output: Path, is_folder: bool, shard: str | None = None) -> None:
        """Shards that fill one folder together have a sidecar each."""
        share = f".{shard}".replace("/", "-of-") if shard else ""
        self._output = output
        real = Path(os.path.realpath(output))
        name = os.fsencode(real.name + share)
        self.owner = hashlib.sha256(name).hexdigest()[:8]
        """Marks this output's partial files."""
        beside = (
            real.parent / f".{os.fsdecode(name) if len(name) < _LONGEST_NAME_BYTES else self.owner}{SUFFIX}"
        )
        inside = real / f"{share}{SUFFIX}"
        # What lies beside a mounted volume is gone when its container ends.
        has_no_side = real.is_dir() and (os.path.ismount(real) or not os.access(real.parent, os.W_OK))
        self.path = (
            inside if is_folder and (inside.is_dir() or (has_no_side and not beside.is_dir())) else beside
        )
        self._searched = real.rglob if is_folder else real.parent.glob
        self.is_worth_keeping = is_folder

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other runs away. At the end, the folder goes unless it holds something worth keeping."""
        made = list(takewhile(lambda folder: not folder.exists(), self.path.parents))
        with self._lock() as lock:
            if lock.tell():  # the last run never got to empty it
                self.sweep()
            self.is_worth_keeping |= bool(self._content())
            lock.write(b"%d\n" % os.getpid())
            try:
                yield
            finally:
                lock.truncate(0)
                if not (self.is_worth_keeping and self._content()):
                    shutil.rmtree(self.path, ignore_errors=True)
                    with suppress(OSError):
                        for folder in made:
                            folder.rmdir()

    def clear(self, *kept: str) -> None:
        for path in self._content():
            if path.name not in kept:
                _remove(path)

    def sweep(self) -> None:
        """Removes the partial files that a killed run left."""
        for path in [*self._searched(f".cvtool-{self.owner}*.part"), *self.path.glob("*.part")]:
            _remove(path)

    def _content(self) -> list[Path]:
        return [path for path in self.path.glob("*") if path.name != _LOCK]

    def _lock(self) -> BinaryIO:
        path, deadline = self.path / _LOCK, time.monotonic() + _SECONDS_TO_WAIT
        while True:
            self.path.mkdir(parents=True, exist_ok=True)
            # A run that is just ending may remove the folder at any step of this.
            with suppress(FileNotFoundError):
                file = path.open("ab", buffering=0)
                if try_lock(file.fileno()) and os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    return file
                file.close()
            if time.monotonic() > deadline:
                raise CvtoolError(f"another run is writing {self._output}; try again when it has ended")
            time.sleep(0.05)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
