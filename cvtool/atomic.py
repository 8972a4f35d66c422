"""Files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_BUFFER = 8192  # left to itself, Python asks the system about each file


def partial_name(owner: str = "") -> str:
    """For something that is still being written. `owner` lets a later run tell its own leftovers."""
    return f".cvtool-{owner}{secrets.token_hex(8)}.part"


@contextmanager
def atomic_file(path: Path | str, owner: str = "") -> Iterator[BinaryIO]:
    """Writes to a hidden neighbour, which takes the name `path` if the block ends without error."""
    partial = os.path.join(os.path.dirname(path), partial_name(owner))
    try:
        with _new_file(partial) as file:
            if os.access(path, os.F_OK):
                shutil.copymode(path, partial)
            yield file
        os.replace(partial, path)
    except BaseException:
        with suppress(FileNotFoundError):
            os.unlink(partial)
        raise


def _new_file(path: str) -> BinaryIO:
    with suppress(FileNotFoundError):
        return open(path, "x+b", _BUFFER)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    return open(path, "x+b", _BUFFER)
