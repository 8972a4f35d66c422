"""Compares the inputs with the journal: what is left to do, and in what order all results go."""

import heapq
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cvtool.batch.inputs import Inputs, without
from cvtool.batch.journal import End, Entry, Journal
from cvtool.errors import CvtoolError
from cvtool.formats.line_log import storable, stored_name
from cvtool.formats.output import Output
from cvtool.media.source import Source

Step = Entry | Source
"""A result to take over, or an input to work on."""


@dataclass
class Backlog:
    pending: Iterable[Source]
    steps: Sequence[Step] = ()
    """Pending inputs that are not listed here follow these."""
    replaced: dict[str, Entry] = field(default_factory=dict)
    """By path: earlier results that give way to new ones."""
    is_empty: bool = False
    """Whether the output already is what the run would make it."""
    end: End | None = None
    """Of the earlier run whose output is being added to."""

    @property
    def kept(self) -> list[Entry]:
        return [step for step in self.steps if isinstance(step, Entry)]


def redone(inputs: Inputs, journal: Journal) -> Backlog:
    """Everything anew; the journal only tells which files of an input have then become stale."""
    outdated = (
        Entry(entry.path, entry.place, None, files=entry.files, is_outdated=True)
        for entry in journal.entries
        if entry.files
    )
    return Backlog(inputs, replaced=_by_path(outdated))


def after_crash(inputs: Inputs, journal: Journal) -> Backlog:
    """Of a run without --resume, whose inputs may still be arriving."""
    entries = [entry for entry in journal.entries if not entry.is_outdated]
    pending = without(inputs, Counter(stored_name(entry.path) for entry in entries))
    return Backlog(pending, entries, _by_path(entry for entry in journal.entries if entry.is_outdated))


def resumed(inputs: Inputs, journal: Journal, output: Output, is_lines: bool, run: str) -> Backlog:
    end, file = journal.end, output.file if output.file and output.file.exists() else None
    is_finished = end is not None and end is journal.lines[-1] and _all_present(end.files, output.folder)
    if is_lines and file:
        if not output.owns_file and not journal.is_output_only_torn():
            raise CvtoolError(f"{file} has changed since cvtool wrote it; --overwrite starts afresh")
        is_finished &= end is not None and end.size == file.stat().st_size
    entries = journal.entries
    todo = _compared(inputs, entries, output, run)
    todo.is_empty = is_finished and todo.steps == entries
    if not todo.is_empty:
        # Only now is it worth reading the earlier results.
        if not all(map(journal.is_whole, todo.kept)):
            todo = _compared(inputs, filter(journal.is_whole, entries), output, run)
        if file and not is_lines:
            output.check_free(file)
    todo.end = end
    return todo


def _compared(inputs: Inputs, entries: Iterable[Entry], output: Output, run: str) -> Backlog:
    earlier = _Earlier(entries)
    listed: dict[str, Step] = {}
    replaced = {}
    for source in inputs:
        if source.path in listed:
            continue
        entry = earlier.pop(source.path)
        if entry and (entry.failed_in == run or _is_current(entry, inputs, source.path, output.folder)):
            listed[source.path] = entry
        else:
            listed[source.path] = source
            if entry:
                replaced[source.path] = entry
    unlisted = [entry for entry in earlier.by_path.values() if entry.has_results and entry.stamp]
    steps = list(heapq.merge(unlisted, listed.values(), key=_path_of) if unlisted else listed.values())
    return Backlog([step for step in steps if isinstance(step, Source)], steps, replaced)


def _by_path(entries: Iterable[Entry]) -> dict[str, Entry]:
    return {stored_name(entry.path): entry for entry in entries}


class _Earlier:
    """The latest entry of each input, which may have been spelled otherwise then."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.by_path: dict[str, Entry] = {}
        self._by_place: dict[str, Entry] = {}
        for entry in entries:
            if (other := self._by_place.get(entry.place)) and other.path != entry.path:
                self.by_path.pop(other.path, None)
            self.by_path[entry.path] = self._by_place[entry.place] = entry

    def pop(self, path: str) -> Entry | None:
        entry = self.by_path.get(storable(path)) or self._by_place.get(storable(os.path.abspath(path)))
        return self.by_path.pop(entry.path, None) if entry else None


def _is_current(entry: Entry, inputs: Inputs, path: str, folder: Path | None) -> bool:
    if entry.failed_in or not entry.stamp:
        return False
    if (stamp := inputs.stamp(path)) is None:  # if it has been deleted, its result stays
        return not os.path.exists(path)
    return stamp == entry.stamp and _all_present(entry.files, folder)


def _all_present(files: Sequence[str], folder: Path | None) -> bool:
    return all(os.path.lexists(f"{folder}/{stored_name(name)}") for name in files)


def _path_of(step: Step) -> str:
    return stored_name(step.path) if isinstance(step, Entry) else step.path
