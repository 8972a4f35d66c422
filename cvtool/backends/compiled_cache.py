"""Compiled networks on disk. An entry is one file: its parts, then an index with their checksums."""

import hashlib
import json
import mmap
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from cvtool.atomic import atomic_file
from cvtool.backends.network import Recipe

_PACKAGE = Path(__file__).parent.parent
_LIBRARIES = ("torch", "timm", "transformers")
_INDEX_LENGTH = 1024
_ALIGNMENT = 4096
_UNUSED_LIFETIME = 30 * 24 * 3600


def entry_path(recipe: Recipe, target: Sequence[object]) -> Path:
    """The name covers all that the result depends on. `target` has the precision and processor."""
    key = hashlib.sha256(repr((recipe.loader, recipe.options, recipe.weights.identity, target)).encode())
    for source in sorted([*_PACKAGE.glob("models/**/*.py"), *_PACKAGE.glob("backends/openvino_*.py")]):
        key.update(source.read_bytes())
    key.update(" ".join(map(metadata.version, _LIBRARIES)).encode())
    return recipe.weights.cache / "compiled" / f"{key.hexdigest()[:32]}.bin"


def read_or_build(path: Path, build: Callable[[], Sequence[bytes]]) -> list[memoryview]:
    """The entry's parts. A missing or damaged entry is built, by one process at a time."""
    if parts := _read(path):
        with suppress(OSError):  # the cache may be read-only
            path.touch()
        return parts
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.parent / "lock"):
        if not _read(path):
            _remove_unused(path.parent)
            _write(path, build())
        return _read(path)


def _read(path: Path) -> list[memoryview]:
    try:
        with path.open("rb") as file:
            whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        index = json.loads(bytes(whole[-_INDEX_LENGTH:]))
        parts = [whole[start:end] for start, end, _ in index]
    except (OSError, ValueError, TypeError):
        return []
    return parts if [zlib.crc32(part) for part in parts] == [entry[2] for entry in index] else []


def _write(path: Path, parts: Sequence[bytes]) -> None:
    index = []
    with atomic_file(path) as file:
        for part in parts:
            index.append((file.tell(), file.tell() + len(part), zlib.crc32(part)))
            file.write(part)
            file.write(bytes(-len(part) % _ALIGNMENT))
        file.write(json.dumps(index).encode().ljust(_INDEX_LENGTH))


def _remove_unused(folder: Path) -> None:
    """Upgrades and deleted runs leave entries behind, and `kill -9` a partial file."""
    for partial in folder.glob("*.part"):
        partial.unlink()
    for entry in folder.parent.parent.glob("*/compiled/*.bin"):
        with suppress(OSError):
            if entry.stat().st_mtime < time.time() - _UNUSED_LIFETIME:
                entry.unlink()
