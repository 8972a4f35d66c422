"""`cvtool mvextract`."""

import gc
import math
import os
import pkgutil
from dataclasses import replace

import click
from click.core import ParameterSource

from cvtool.cli import options as shared
from cvtool.cli.options import Number, Options
from cvtool.errors import UsageError
from cvtool.formats.motion.registry import MOTION_FORMATS
from cvtool.records import Box

_FRAME_BY_FRAME = ("jsonl", "csv", "npz", "grid", "overlay")
_FORMATS_OF_OPTION = {
    "cell": ("grid", "overlay"),
    "accumulate": ("grid",),
    "style": ("overlay",),
    "min_duration": ("events",),
    "max_gap": ("events",),
    "min_motion": ("events",),
    "region": ("events",),
    "every": _FRAME_BY_FRAME,
    "fps": _FRAME_BY_FRAME,
}


def _parse_region(context: click.Context, option: click.Parameter, text: str | None) -> Box | None:
    if text is None:
        return None
    try:
        x1, y1, x2, y2 = map(float, text.split(","))
    except ValueError:
        raise click.BadParameter("give four numbers, such as 0,100,640,360.") from None
    if not (-math.inf < x1 < x2 < math.inf and -math.inf < y1 < y2 < math.inf):
        raise click.BadParameter("X1 must be less than X2, and Y1 less than Y2.")
    return x1, y1, x2, y2


@click.command(context_settings={"show_default": True})
@shared.with_options(
    shared.inputs,
    shared.output(MOTION_FORMATS),
    click.option(
        "--cell", type=click.IntRange(2, 1024), default=16, metavar="N", help="grid, overlay: cell size."
    ),
    click.option("--accumulate", is_flag=True, help="grid: sum motion since the last key frame."),
    click.option(
        "--style",
        type=click.Choice(["arrows", "wheel"]),
        default="arrows",
        help="overlay: arrows, or the colours of a colour wheel.",
    ),
    click.option(
        "--min-duration", type=Number(0), default=0.25, metavar="SECONDS", help="events: drop shorter ones."
    ),
    click.option(
        "--max-gap", type=Number(0), default=0.5, metavar="SECONDS", help="events: bridge shorter pauses."
    ),
    click.option(
        "--min-motion",
        type=Number(0, min_open=True),
        default=0.75,
        metavar="PIXELS",
        help="events: slowest movement that counts, per frame.",
    ),
    click.option(
        "--region", callback=_parse_region, metavar="X1,Y1,X2,Y2", help="events: watch these pixels only."
    ),
    click.option("--reencode", is_flag=True, help="Re-encode even if the codec has vectors of its own."),
    shared.frames,
    shared.unattended,
    shared.threads,
    shared.verbosity,
)
def mvextract(
    options: Options,
    cell: int,
    accumulate: bool,
    style: str,
    min_duration: float,
    max_gap: float,
    min_motion: float,
    region: Box | None,
    reencode: bool,
) -> int:
    """Read motion from a video's codec.

    INPUT is a video, a folder (searched recursively), or - for standard input. H.264, MPEG-1/2/4 and
    H.263 give their own vectors. Any other codec is re-encoded in memory, and says so in "origin".

    \b
    Formats:
      jsonl         a line per frame: type, number of vectors, mean motion
      csv           a row per vector
      npz           a file per video, with its vectors
      grid          a file per video, with dx and dy in pixels per frame for each cell
      mv-extractor  the folder that mv-extractor's extract_mvs writes
      overlay       the video with its motion drawn on it
      events        a JSON line per stretch of movement

    \b
    Examples:
      cvtool mvextract clip.mp4 -o arrows.mp4
      cvtool mvextract clips/ --to grid -o grids/
      cvtool mvextract cctv/ --to events --region 0,200,640,480 --min-duration 1
      ffmpeg -i rtsp://cam/1 -c copy -f mpegts - | cvtool mvextract - --to events
    """
    # The cores are for the decoders; OpenBLAS's threads would spin on them, from the import on.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()  # importing makes many objects and no garbage, and is much of a short run
    from cvtool.batch.bookmarks import BookmarkingWriter, Bookmarks
    from cvtool.batch.frame_memo import FrameMemo
    from cvtool.batch.motion_jobs import motion_jobs
    from cvtool.batch.pipeline import MakeJobs
    from cvtool.cli.plan import plan_run
    from cvtool.cli.running import Work, run
    from cvtool.cores import available_cores
    from cvtool.formats.motion.writer import MotionWriter, Settings
    from cvtool.media.sampling import Sampling
    from cvtool.motion.events import EventRules

    gc.freeze()
    gc.enable()
    plan = plan_run(replace(options, only="videos"), MOTION_FORMATS)
    _check_options(options, accumulate, plan.format_name)
    rules = EventRules(min_duration, max_gap, min_motion, region)
    settings = Settings(cell, accumulate, style, rules, plan.inputs.is_single_file)
    sampling = Sampling.of(options.every, options.fps)
    writer_class: type[MotionWriter] = pkgutil.resolve_name(plan.format.writer)
    if not plan.output.is_continued:
        writer_class.check(plan.output, settings, plan.inputs.foreseeable())
    request = replace(writer_class.request(settings), reencode=reencode)
    threads, bookmarks = options.threads or available_cores(), Bookmarks()

    def start(memo: FrameMemo | None) -> MakeJobs:
        bookmarks.memo = memo
        return lambda sources: motion_jobs(sources, request, sampling, threads, bookmarks.start_of)

    work = Work(lambda: BookmarkingWriter(writer_class(plan.output, settings), bookmarks), start)
    return run(options, plan, lambda: work, noun=None)


def _check_options(options: Options, accumulate: bool, format: str) -> None:
    """An option that would be ignored is more likely a forgotten --to."""
    context = click.get_current_context()
    for name, formats in _FORMATS_OF_OPTION.items():
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE and format not in formats:
            raise UsageError(
                f"--{name.replace('_', '-')} goes with --to {' or '.join(formats)}, not {format}"
            )
    if accumulate and (options.every or options.fps):
        raise UsageError("--accumulate needs every frame, so it cannot go with --every or --fps")
