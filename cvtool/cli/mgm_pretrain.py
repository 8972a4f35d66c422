"""`cvtool mgm-pretrain`."""

from typing import Any

import click

from cvtool.cli import options as shared
from cvtool.cli import training
from cvtool.cli.options import Options
from cvtool.errors import UsageError
from cvtool.predict.catalogue import DEFAULT_VIDEO_MODEL


@click.command("mgm-pretrain")
@shared.with_options(
    click.argument("data", type=click.Path()),
    click.option("-o", "--output", type=click.Path(), metavar="RUN", help="The run folder to write."),
    click.option(
        "-m",
        "--model",
        "start",
        metavar="MODEL",
        help="videomae-tiny, -small or -base, a run, or a VideoMAE checkpoint.  "
        f"[default: {DEFAULT_VIDEO_MODEL}]",
    ),
    click.option(
        "--scratch", is_flag=True, default=None, help="Start from random weights, as the paper does."
    ),
    click.option(
        "--mask",
        type=click.Choice(["motion", "sparse", "simulated", "tube", "random"]),
        help="What to hide; see above.  [default: motion]",
    ),
    click.option(
        "--mask-ratio",
        type=shared.Number(0, 1, min_open=True, max_open=True),
        metavar="SHARE",
        help="How much to hide.  [default: 0.75]",
    ),
    click.option(
        "--preview",
        type=click.Path(),
        metavar="DIR",
        help="Do not train: write clips with their masks drawn.",
    ),
    training.clip_options,
    training.run_options,
)
def mgm_pretrain(options: Options, data: str, preview: str | None, **chosen: Any) -> None:
    """Learn from videos that have no labels.

    The model learns to fill in hidden parts of clips. DATA is a folder of videos, one video, or a list of
    them. RUN then works as -m RUN in `cvtool finetune action` and `cvtool embed`.

    \b
    --mask      hides
    motion      a box that follows the strongest motion, apart from the camera's
    sparse      the patches that move most
    simulated   a box on a random path
    tube        random patches, the same in every frame
    random      random patches

    \b
    Examples:
      cvtool mgm-pretrain clips/ --preview previews/
      cvtool mgm-pretrain clips/ -o runs/mgm --max-time 3600
      cvtool finetune action labelled/ -m runs/mgm -o runs/action
    """
    if preview is not None:
        _preview(options, data, preview, chosen)
    elif options.output is None:
        raise UsageError("name a run folder with -o, or a folder for --preview")
    else:
        training.train(options, data, task="pretrain", **chosen)


def _preview(options: Options, data: str, folder: str, chosen: dict[str, Any]) -> None:
    from cvtool.cli.training_progress import TrainingProgress
    from cvtool.cores import available_cores
    from cvtool.training.launch import Launch
    from cvtool.training.video.preview import write_previews

    if Launch.current().rank:
        return
    settings = training.settings_from(options, task="pretrain", **chosen)
    with TrainingProgress(options) as progress:
        for line in write_previews(
            data, settings, folder, options.overwrite, options.threads or available_cores()
        ):
            progress.epoch_done(line)
