"""Writes a run's output from earlier results and new ones, and journals the new ones as they come."""

import errno
import os
import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import BinaryIO

from isal.isal_zlib import crc32
from msgspec import structs

from cvtool.batch import journal
from cvtool.batch.backlog import Backlog
from cvtool.batch.frame_memo import FrameMemo
from cvtool.batch.inputs import Inputs, Stamp
from cvtool.batch.journal import Begin, End, Entry, Journal, Line, Span
from cvtool.batch.run import Outcome
from cvtool.batch.state import FILE as STATE_FILE
from cvtool.batch.state import State
from cvtool.errors import CvtoolError
from cvtool.formats import manifest
from cvtool.formats.line_log import LineLog, storable, stored_name
from cvtool.formats.output import Names, Output
from cvtool.formats.writer import Result, Writer
from cvtool.media.source import Source


class JournallingWriter(Writer):
    def __init__(
        self, output: Output, inputs: Inputs, backlog: Backlog, old: Journal, memo: FrameMemo, run: str
    ) -> None:
        super().__init__(output, {})
        self._files = ExitStack()
        assert output.sidecar
        self._sidecar, self._inputs, self._old, self._memo, self._run = output.sidecar, inputs, old, memo, run
        self._backlog, self._steps = backlog, iter(backlog.steps)
        self._stamps: deque[Stamp | None] = deque()
        token = secrets.token_hex(4)
        self._new = LineLog[Line](self._sidecar.path / f"{token}.part", Line)
        self._fresh, self._all = Span(f"fresh-{token}", 0), Span(f"all-{token}", 0)
        self._is_recording = self._has_entries = False
        self._summaries: list[str] = []
        memo.lines_so_far = self._stored

    def sources(self) -> Iterator[Source]:
        """The pending inputs, each stamped before it is opened."""
        for source in self._backlog.pending:
            self._stamps.append(stamp := self._inputs.stamp(source.path))
            self._memo.open(source.path, stamp)
            yield source

    @contextmanager
    def writing(self, state: State, make_writer: Callable[[], Writer], is_lines: bool) -> Iterator[None]:
        """Each step leaves what the next run needs to go on from there."""
        output, sidecar = self.output, self._sidecar
        try:
            self._prepare(state, is_lines)
            with self._files, output:
                self._begin(make_writer, is_lines)
                yield
            state.has_appeared = True
            state.write(output)
            self._commit()
            sidecar.is_worth_keeping = (
                bool(output.folder) or state.is_resumed or not self._inputs.is_single_file
            )
        except BaseException as error:
            has_progress = output.is_continued or self._has_entries or self._memo.holds_answers
            sidecar.is_worth_keeping = has_progress or bool(output.folder)
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise CvtoolError(
                    f"cannot write {output.file or output.folder}: {os.strerror(error.errno)}; "
                    "finished work is kept for when there is room"
                ) from error
            raise
        finally:
            self._new.remove()

    def _prepare(self, state: State, is_lines: bool) -> None:
        output, log = self.output, self._old.log
        if not output.is_continued:
            self._sidecar.clear(manifest.FILE)
            for entry in self._backlog.replaced.values():
                log.append(entry)
        self._sidecar.is_worth_keeping = True
        state.write(output)
        log.append(Begin())
        if is_lines and output.is_continued:
            self._old.put_output_in_its_store()
        if output.file and output.file.exists() and not output.owns_file:
            output.adopt_file()  # it is torn, or --overwrite allows it

    def _begin(self, make_writer: Callable[[], Writer], is_lines: bool) -> None:
        output, self._is_lines = self.output, is_lines
        for entry in self._backlog.kept:
            output.hold(entry.names)
        if output.is_continued:
            output.hold(name for entry in self._backlog.replaced.values() for name in entry.names)
        if is_lines:
            output.send = self._record
            output.deliver(b"")  # a run with no lines has an output too
        else:
            output.note = self._record
        self._writer = make_writer()
        self._summaries += output.names.files

    def write(self, source: Source, results: Iterator[Result]) -> None:
        self._restore_up_to_next_input()
        replaced = self._backlog.replaced.pop(source.path, None)
        if replaced and self.output.is_continued:
            self.output.release(replaced.names)
        self.output.names, self._is_recording = Names(), True
        self._fresh = Span(self._fresh.store, self._fresh.end)
        with Outcome(lambda outcome: self._conclude(source, outcome, replaced)) as outcome:
            self._writer.write(source, outcome.of(results))

    def finish(self) -> None:
        self._restore_up_to_next_input()
        self.output.names = Names()
        self._writer.finish()
        if self._backlog.end:
            self.output.remove_unclaimed(map(stored_name, self._backlog.end.files))
        self._new.append(End(self._all.length, _storable(self._summaries + self.output.names.files)))

    def _commit(self) -> None:
        for path in (self._new.path, self._sidecar.path / self._all.store):
            with suppress(FileNotFoundError), path.open("rb") as file:
                os.fsync(file.fileno())
        self._new.path.replace(self._old.log.path)
        self._sidecar.clear(STATE_FILE, manifest.FILE, journal.FILE, self._all.store, *self._memo.kept)

    def _conclude(self, source: Source, outcome: Outcome, replaced: Entry | None) -> None:
        self._is_recording, self._has_entries = False, True
        before, after = self._stamps.popleft(), self._inputs.stamp(source.path)
        names = self.output.names
        entry = Entry(
            storable(source.path),
            storable(os.path.abspath(source.path)),
            before if after in (before, None) else None,
            self._stored() if self._fresh.length else None,
            _storable(names.files),
            _storable(names.reserved),
            self._run if outcome.failed else None,
            outcome.has_results,
        )
        if replaced:
            self.output.remove_unclaimed(replaced.names)
        self._old.log.append(entry)
        self._enter(entry)
        self._memo.close(source.path, keep=outcome.failed)

    def _stored(self) -> Span:
        """What the current input has given, which then outlasts this process."""
        if self._fresh.length:
            self._fresh_store.flush()
        return self._fresh

    def _restore_up_to_next_input(self) -> None:
        while isinstance(entry := next(self._steps, None), Entry):
            rest = b""
            for chunk in self._old.chunks(entry.span) if entry.span else ():
                self._record(chunk)
                if not self._is_lines:
                    *notes, rest = (rest + chunk).split(b"\n")
                    for note in notes:
                        self._writer.restore(note)
            self._enter(entry)

    def _record(self, data: bytes) -> None:
        (self.output.deliver if self._is_lines else self._all_store.write)(data)
        self._all.length += len(data)
        if self._is_recording:
            self._fresh_store.write(data)
            self._fresh.length += len(data)
            self._fresh.crc = crc32(data, self._fresh.crc)

    def _enter(self, entry: Entry) -> None:
        """Into the new journal, once its bytes are the last in the new store."""
        if span := entry.span:
            moved = Span(self._all.store, self._all.length - span.length, span.length, span.crc)
            entry = structs.replace(entry, span=moved)
        self._new.append(entry)

    @cached_property
    def _fresh_store(self) -> BinaryIO:
        return self._files.enter_context((self._sidecar.path / self._fresh.store).open("xb"))

    @cached_property
    def _all_store(self) -> BinaryIO:
        return self._files.enter_context((self._sidecar.path / self._all.store).open("xb"))


def _storable(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(storable, names))
