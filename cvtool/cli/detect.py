"""`cvtool detect`."""

import click

from cvtool.cli import options as shared
from cvtool.cli.options import Options
from cvtool.formats.registry import FORMATS

_FORMATS = {name: format for name, format in FORMATS.items() if name not in ("masks", "cutouts")}


@click.command()
@shared.with_options(
    shared.inputs,
    shared.only,
    shared.model(),
    shared.threshold,
    shared.classes,
    shared.size,
    shared.tile,
    shared.yolo,
    shared.output(_FORMATS),
    click.option(
        "--attention",
        type=shared.ANY_PATH,
        metavar="DIR",
        help="Also write, for each object, a picture of where DETR looked.",
    ),
    shared.frames,
    shared.skip_still,
    shared.track,
    shared.at_scale,
    shared.hardware,
    shared.verbosity,
)
def detect(options: Options, attention: str | None) -> int:
    """Find objects and their boxes.

    INPUT is an image, a video, a folder (searched recursively), or - for standard input. Each image or
    video frame gives one JSON line, or a few rows of a table on a terminal.

    \b
    Examples:
      cvtool detect photo.jpg -o boxes.jpg
      cvtool detect ~/Pictures --classes dog --to paths0 | xargs -0r cp --parents -t dogs/
      cvtool detect -m dfine-small street.mp4 --fps 1 -o street.csv
      cvtool detect aerial.tif --tile 800 -o boxes.jpg
      find cam/ -mmin -60 -type f -print0 | cvtool detect --files0-from - | jq .objects
      ffmpeg -i rtsp://cam/1 -c copy -f mpegts - | cvtool detect - --skip-still --track
    """
    from cvtool.cli.plan import plan_run
    from cvtool.cli.predicting import predict
    from cvtool.predict.tasks import detector

    plan = plan_run(options, _FORMATS)
    if attention is None:
        return predict(options, plan, detector)
    from cvtool.cli.attention import detect_with_attention

    return detect_with_attention(options, plan, attention)
