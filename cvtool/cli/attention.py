"""`cvtool detect --attention`: pictures written beside the run's own output."""

import os
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

from cvtool.batch.pipeline import Job
from cvtool.cli.options import Options
from cvtool.cli.plan import Plan
from cvtool.cli.predicting import chosen_predictor, jobs_of_plan, write_results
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
        raise UsageError("--attention needs a folder of its own")
    plan.inputs.outputs.add(place)
    output = Output(folder, True, options.overwrite, plan.inputs.includes)
    output.check(plan.inputs.foreseeable(), FORMATS["crops"].ending)
    detector = chosen_predictor(options, attentive_detector)

    def drawn(source: Source, results: Iterator[Result]) -> Iterator[Result]:
        for result in results:
            if result.frame and result.record.error is None:
                write_attention(output, source, result.record, result.frame, detector.attention[result.frame])
            yield result

    def all_drawn(jobs: Generator[Job]) -> Generator[Job]:
        with closing(jobs):
            for source, results in jobs:
                yield source, drawn(source, results)

    return write_results(options, plan, all_drawn(jobs_of_plan(options, plan, detector)), detector)
