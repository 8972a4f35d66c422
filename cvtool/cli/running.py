"""Carries out a plan: under supervision, with a journal, and with progress."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import cache

import click

from cvtool.allocator import keep_freed_memory, share_heaps
from cvtool.batch import backlog
from cvtool.batch.backlog import Backlog
from cvtool.batch.frame_memo import FrameMemo
from cvtool.batch.journal import Journal
from cvtool.batch.journalling import JournallingWriter
from cvtool.batch.piped import PipedLines, PipedLinesWriter
from cvtool.batch.pipeline import Job, MakeJobs
from cvtool.batch.run import write_jobs
from cvtool.batch.state import VERSION, Settings, State
from cvtool.batch.supervisor import Attempt
from cvtool.cli.options import OWN_PROCESS, Options
from cvtool.cli.plan import Plan
from cvtool.cli.progress import Tally
from cvtool.cli.run_settings import command_settings
from cvtool.formats import manifest
from cvtool.formats.writer import Result, Writer
from cvtool.media.source import Source

_LARGEST_KEPT_BLOCK = 1 << 26  # a 4K frame takes half of this


@dataclass
class Work:
    make_writer: Callable[[], Writer]
    start: Callable[[FrameMemo | None], MakeJobs]
    """Loads the model, if any. Not called when there is nothing to do."""
    facts: Callable[[], Settings] = dict
    """What results depend on, beyond the options."""

    def __post_init__(self) -> None:
        self.make_writer = cache(self.make_writer)

    def prepare(self, result: Result) -> None:
        """For the threads that work on the jobs. No job is taken before the writer has been made."""
        self.make_writer().prepare(result)


def run(options: Options, plan: Plan, prepare: Callable[[], Work], noun: str | None = "result") -> int:
    """Returns the exit status. `prepare` is called after the fork, and so may start threads or CUDA."""
    keep_freed_memory(_LARGEST_KEPT_BLOCK)
    share_heaps()
    if not plan.inputs.can_be_read_again:
        work = prepare()
        return write_once(options, plan, work.start(None)(plan.inputs), work.make_writer, noun)
    attempt, lines = Attempt(), None if plan.output.sidecar or not plan.format.is_lines else PipedLines()
    for names in plan.inputs.lists:
        names.remember()
    if click.get_current_context().obj is OWN_PROCESS and not options.ray:  # Ray's workers do the decoding
        _supervise(attempt, plan)
    work = prepare()
    if plan.output.sidecar:
        return _run_with_journal(options, plan, work, attempt, noun)
    jobs = attempt.jobs(lines.pending(plan.inputs) if lines else plan.inputs, work.start(None))
    if lines is None:
        return write_once(options, plan, jobs, work.make_writer, noun)
    status = write_once(
        options,
        plan,
        jobs,
        lambda: PipedLinesWriter(plan.output, work.make_writer, lines, attempt.is_restart),
        noun,
    )
    return 3 if lines.failures else status


def _supervise(attempt: Attempt, plan: Plan) -> None:
    sidecar = plan.output.sidecar
    keeps_work = bool(sidecar) or plan.format.is_lines
    try:
        attempt.supervise(keeps_work, can_restart=keeps_work or plan.format.gathers)
    except BaseException:
        if sidecar:  # the child that knew what is in it has died
            sidecar.is_worth_keeping = True
            sidecar.sweep()
        raise
    if sidecar and attempt.is_restart:
        sidecar.is_worth_keeping = plan.output.is_continued = True
        sidecar.sweep()


def write_once(
    options: Options, plan: Plan, jobs: Generator[Job], make_writer: Callable[[], Writer], noun: str | None
) -> int:
    """With no journal: for inputs that come only once, or take no work."""
    if plan.output.sidecar:
        plan.output.sidecar.clear(manifest.FILE)
    with Tally(options, plan.inputs.countable(), noun) as tally, plan.output, closing(jobs):
        if plan.format.is_lines:
            plan.output.deliver(b"")  # a run with no lines has an output too
        write_jobs(jobs, make_writer(), tally)
    return tally.conclude()


def _run_with_journal(options: Options, plan: Plan, work: Work, attempt: Attempt, noun: str | None) -> int:
    output, settings = plan.output, command_settings(plan) | work.facts()
    assert output.sidecar
    journal = Journal(output.sidecar.path, output.file if plan.format.is_lines else None)
    todo = _backlog(options, plan, settings, journal, attempt)
    kept = todo.kept
    tally = Tally(options, todo.pending if isinstance(todo.pending, list) else plan.inputs.countable(), noun)
    tally.take_over(len(kept), sum(entry.failed_in == attempt.run for entry in kept))
    if not todo.is_empty:
        memo = FrameMemo(output.sidecar.path)
        make_jobs = work.start(memo) if todo.pending else _no_jobs
        writer = JournallingWriter(output, plan.inputs, todo, journal, memo, attempt.run)
        state = State(VERSION, settings, options.resume, has_appeared=todo.end is not None)
        jobs = attempt.jobs(writer.sources(), make_jobs)
        with tally, writer.writing(state, work.make_writer, plan.format.is_lines), closing(jobs):
            write_jobs(jobs, writer, tally)
    return tally.conclude()


def _backlog(options: Options, plan: Plan, settings: Settings, journal: Journal, attempt: Attempt) -> Backlog:
    if options.resume:
        if plan.state:
            plan.state.require(settings, plan.output)
        elif not attempt.is_restart:
            journal.log.remove()
        return backlog.resumed(plan.inputs, journal, plan.output, plan.format.is_lines, attempt.run)
    if attempt.is_restart:
        return backlog.after_crash(plan.inputs, journal)
    if options.overwrite and plan.state and plan.state.settings.get("--to") == settings["--to"]:
        return backlog.redone(plan.inputs, journal)
    return Backlog(plan.inputs)


def _no_jobs(sources: Iterable[Source]) -> Generator[Job]:
    yield from ()
