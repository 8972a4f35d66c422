"""Lists the files below a folder, in sorted order, without the clutter around them."""

import errno
import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from cvtool.errors import reason

_THUMBNAIL_FOLDERS = ("@eaDir", "__MACOSX", "$RECYCLE.BIN")


def walk(
    root: str,
    suffixes: frozenset[str] | None = None,
    is_excluded: Callable[[str], bool] = lambda path: False,
    avoid: Collection[Path] = (),
    by_every_route: bool = False,
) -> Iterator[tuple[str, str | None]]:
    """Yields each path, spelled as `find` would, with the reason if it is a folder we cannot list.

    `is_excluded` gets paths relative to `root`. The folders `avoid` are not entered.
    Links to folders list no file twice or, `by_every_route`, merely make no loop.
    """
    real_root = Path(root).resolve()
    followed: set[Path] = set()

    def should_enter(folder: Path, real: Path, route: tuple[Path, ...]) -> bool:
        if real in avoid or folder.name in _THUMBNAIL_FOLDERS:
            return False
        if by_every_route:
            return not any(above.is_relative_to(real) for above in route)
        if not folder.is_symlink():
            return True
        if any(real.is_relative_to(seen) or seen.is_relative_to(real) for seen in (real_root, *followed)):
            return False
        followed.add(real)
        return True

    def visit(folder: str, prefix: str, route: tuple[Path, ...]) -> Iterator[tuple[str, str | None]]:
        try:
            with os.scandir(folder or os.curdir) as listing:
                names = sorted(
                    name
                    for entry in listing
                    if not entry.name.startswith(".") and (name := _listed_name(entry, suffixes))
                    if not is_excluded(prefix + entry.name)
                )
        except OSError as error:
            yield folder, reason(error)
            return
        for name in names:
            path = os.path.join(folder, name.removesuffix("/"))
            if not name.endswith("/"):
                yield path, None
            elif should_enter(Path(path), real := Path(path).resolve(), route):
                yield from visit(path, prefix + name, (*route, real))

    return visit(root, "", (real_root,))


def _listed_name(entry: os.DirEntry[str], suffixes: frozenset[str] | None) -> str | None:
    """A folder's name with a slash, which sorts as its contents do; a wanted file's name; or None."""
    is_wanted = suffixes is None or os.path.splitext(entry.name)[1].lower() in suffixes
    try:
        if entry.is_dir():
            return entry.name + "/"
        # A dangling link is a missing input, to be reported. A pipe or socket is none.
        return entry.name if is_wanted and (entry.is_file() or not os.path.exists(entry.path)) else None
    except OSError as error:
        return entry.name if is_wanted and error.errno != errno.ELOOP else None
