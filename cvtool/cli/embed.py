"""`cvtool embed`."""

import sys

import click

from cvtool.cli import options as shared
from cvtool.cli.options import Options
from cvtool.errors import UsageError
from cvtool.formats.registry import FORMATS, Format
from cvtool.predict.catalogue import DEFAULT_ENCODER

_FORMATS = {
    "jsonl": FORMATS["jsonl"],
    "npz": Format("cvtool.formats.embeddings:EmbeddingsWriter", suffixes=(".npz",), has_summary=True),
}


@click.command()
@shared.with_options(
    shared.inputs,
    shared.only,
    shared.model(DEFAULT_ENCODER),
    shared.size,
    shared.output(_FORMATS),
    shared.window,
    shared.frames,
    shared.at_scale,
    shared.hardware,
    shared.verbosity,
)
def embed(options: Options) -> int:
    """Turn each image or video into a vector.

    Similar inputs get vectors with a small angle between them: for search, clustering and finding
    duplicates. -m takes DINOv2, any timm model, a video model, DETR, YOLOv3, or a run. A video gets
    one vector; with --window, one for each piece; with --every or --fps, one for each frame.

    \b
    Examples:
      cvtool embed photos/ -o photos.npz
      cvtool embed -m runs/mgm clips/ -o clips.npz
      cvtool embed film.mp4 --window 5 | jq -c '[.start, .embedding[:3]]'
    """
    from cvtool.cli.plan import plan_run
    from cvtool.cli.predicting import predict
    from cvtool.predict.tasks import embedder

    if options.to == "npz" and options.output in (None, "-") and sys.stdout.isatty():
        raise UsageError("npz is not text: pipe it somewhere, or name a file with -o")
    return predict(options, plan_run(options, _FORMATS), embedder)
