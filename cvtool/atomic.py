"""Files that appear whole or not at all."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def partial_name(owner: str = "") -> str:
    """For something that is still being written. `owner` lets a later run tell its own leftovers."""
    return f".cvtool-{owner}{secrets.token_hex(8)}.part"


@contextmanager
def atomic_file(path: Path, owner: str = "") -> Iterator[BinaryIO]:
    """Writes to a hidden neighbour, which takes the name `path` if the block ends without error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(partial_name(owner))
    try:
        with partial.open("x+b") as file:
            if path.exists():
                shutil.copymode(path, partial)
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
