"""What `finetune` and `mgm-pretrain` share."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cvtool.cli import options as shared
from cvtool.cli.options import Options
from cvtool.errors import CvtoolError

if TYPE_CHECKING:
    from cvtool.training.settings import Settings

_FIRST_RANKS_LEAD = 3  # seconds

clip_options = shared.together(
    click.option(
        "--frames",
        type=click.IntRange(2, 128),
        metavar="N",
        help="Frames in a clip.  [default: 16 to pre-train, 8 for actions]",
    ),
    click.option(
        "--stride",
        type=click.IntRange(1, 1000),
        metavar="N",
        help="A clip takes every Nth frame.  [default: 4]",
    ),
)
run_options = shared.together(
    click.option("--val", type=click.Path(), help="Validation data.  [default: DATA's own, or a part of it]"),
    click.option(
        "--epochs", type=shared.COUNT, metavar="N", help="Passes over the data.  [default: from its size]"
    ),
    click.option(
        "--max-time",
        type=shared.Number(0, min_open=True),
        metavar="SECONDS",
        help="End the command by then, with the schedule fitted to it.",
    ),
    click.option(
        "--batch-size",
        type=click.IntRange(1, 4096),
        metavar="N",
        help="Examples per step, over all ranks; a large batch is accumulated in parts.",
    ),
    click.option(
        "--lr",
        type=shared.Number(0, min_open=True),
        metavar="RATE",
        help="Peak learning rate of the new layers.",
    ),
    shared.size,
    click.option(
        "--seed",
        type=click.IntRange(0, 2**32 - 1),
        metavar="N",
        help="Picks the split and all else that is random.  [default: 0]",
    ),
    click.option("--resume", is_flag=True, help="Continue the run in RUN, if there is one."),
    shared.overwrite,
    shared.training_device,
    shared.threads,
    shared.verbosity,
)


def settings_from(
    options: Options, start: str | None, val: str | None, images: str | None = None, **chosen: Any
) -> "Settings":
    from cvtool.training.settings import Settings

    return Settings(
        model=start,
        size=options.size,
        batch_size=options.batch_size,
        names=options.names and os.path.abspath(options.names),
        images=images and os.path.abspath(images),
        val=val and os.path.abspath(val),
        precision=None if options.precision == "auto" else options.precision,
        **chosen,
    )


def train(options: Options, data: str, **chosen: Any) -> None:
    began = time.monotonic()
    from cvtool.backends.hardware import Hardware
    from cvtool.cli.training_progress import TrainingProgress
    from cvtool.training.launch import Launch
    from cvtool.training.run_folder import RunFolder

    assert options.output is not None
    settings, launch, path = settings_from(options, **chosen), Launch.current(), Path(options.output)
    place = _speaking_last(launch.rank) if launch.rank else RunFolder(path, options.resume, options.overwrite)
    with place as folder, TrainingProgress(options, is_silent=bool(launch.rank)) as progress:
        hardware = Hardware.choose(options.device, options.precision, options.threads)
        hardware = launch.share_of(hardware, options.threads)
        from cvtool.training.finetune import finetune

        progress.epoch_done(finetune(data, settings, folder, hardware, began, progress))
    progress.note(f"done in {time.monotonic() - began:.0f} s; see {path / 'report.html'}")


@contextmanager
def _speaking_last(rank: int) -> Iterator[None]:
    """Most failures befall all ranks. Then the first one tells, and torchrun ends this one as it waits."""
    try:
        yield
    except (CvtoolError, OSError) as error:
        time.sleep(_FIRST_RANKS_LEAD)
        raise CvtoolError(f"rank {rank}: {error}") from error
