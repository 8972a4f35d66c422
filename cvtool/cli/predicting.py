"""What the predicting commands do once they have a predictor."""

import pkgutil
from collections.abc import Callable
from contextlib import closing

from cvtool.backends.hardware import Hardware
from cvtool.batch.jobs import jobs_from_media
from cvtool.batch.pipeline import run_in_order
from cvtool.batch.run import write_jobs
from cvtool.cli.options import Options
from cvtool.cli.plan import Plan
from cvtool.cli.progress import Tally, watch_slow_steps
from cvtool.errors import UsageError
from cvtool.formats.writer import Result
from cvtool.media.kinds import IMAGE_SUFFIXES
from cvtool.media.sampling import Sampling
from cvtool.predict.predictor import Predictor


def predict(options: Options, plan: Plan, make_predictor: Callable[[], Predictor]) -> int:
    if options.every and options.fps:
        raise UsageError("give either --every or --fps, not both")
    watch_slow_steps(options)
    predictor = make_predictor()
    inputs = plan.inputs
    one_picture = inputs.is_single_file and inputs.source(inputs.named[0]).suffix in IMAGE_SUFFIXES
    hardware = Hardware.choose(
        options.device, options.precision, options.threads, options.batch_size, one_picture
    )
    predictor.load(hardware)

    def work(result: Result) -> None:
        assert result.frame
        predictor.predict(result.record, result.frame)

    sampling = Sampling(options.every or 1, options.fps)
    jobs = jobs_from_media(inputs, sampling, hardware.threads, plan.format.keeps_sound)
    with Tally(options, inputs.countable()) as tally, plan.output:
        writer = pkgutil.resolve_name(plan.format.writer)(plan.output, predictor.classes)
        with closing(run_in_order(jobs, work, hardware.workers)) as done:
            write_jobs(done, writer, tally)
    return tally.conclude()
