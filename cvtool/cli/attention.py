"""`cvtool detect --attention`: pictures written beside the run's own output."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from cvtool.batch.pipeline import Job, MakeJobs
from cvtool.cli.options import Options
from cvtool.cli.plan import Plan, lock
from cvtool.cli.predicting import chosen_predictor, loaded, work_of
from cvtool.cli.running import Work, run
from cvtool.errors import UsageError
from cvtool.formats.output import Output
from cvtool.formats.pictures.attention import write_attention
from cvtool.formats.registry import FORMATS
from cvtool.formats.writer import Result
from cvtool.media.source import STANDARD_STREAM, Source
from cvtool.predict.tasks import attentive_detector


def detect_with_attention(options: Options, plan: Plan, folder: str) -> int:
    if options.tile or options.skip_still:
        raise UsageError("--attention shows one look at each picture; leave out --tile and --skip-still")
    place = Path(os.path.realpath(folder))
    if folder in ("", STANDARD_STREAM) or place in plan.inputs.outputs:
        raise UsageError("--attention needs a folder of its own; name another than that of -o")
    if options.ray:
        raise UsageError("--attention cannot go with --ray; leave one out")
    plan.inputs.outputs.add(place)
    output = Output(folder, True, options.overwrite, plan.inputs.includes, options.shard)
    lock(output)
    if not plan.output.is_continued:
        output.check(plan.inputs.foreseeable(), FORMATS["crops"].ending)
    output.is_continued = True  # a process that takes over after a crash meets its own pictures

    def prepare() -> Work:
        detector = chosen_predictor(options, attentive_detector)

        def drawn(source: Source, results: Iterator[Result]) -> Iterator[Result]:
            for result in results:
                if result.frame and result.record.error is None:
                    maps = detector.attention[result.frame]
                    write_attention(output, source, result.record, result.frame, maps)
                yield result

        def all_drawn(make_jobs: MakeJobs, sources: Iterable[Source]) -> Generator[Job]:
            with closing(make_jobs(sources)) as jobs:
                for source, results in jobs:
                    yield source, drawn(source, results)

        def start(memo: object) -> MakeJobs:
            """The maps are in no record, so a memo of records is of no use."""
            return partial(all_drawn, loaded(options, detector, plan.format.keeps_sound))

        return work_of(options, plan, detector, start)

    return run(options, plan, prepare)
