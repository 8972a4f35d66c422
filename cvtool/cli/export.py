"""`cvtool models export`."""

import sys
from importlib.util import find_spec
from pathlib import Path, PurePath

import click

from cvtool.cli import options as shared
from cvtool.cli.options import Options
from cvtool.errors import CvtoolError, UsageError
from cvtool.predict.request import Request

_ONNX_MODULES = ("onnx", "onnx_ir", "onnxscript")


@click.command()
@shared.with_options(
    click.argument("model", shell_complete=shared.model_names),
    click.option(
        "--to",
        type=click.Choice(["onnx", "transformers"]),
        help="What to write.  [default: onnx for -o X.onnx]",
    ),
    click.option(
        "-o",
        "--output",
        type=shared.ANY_PATH,
        required=True,
        help="The ONNX file, or the folder for transformers.",
    ),
    shared.overwrite,
    click.option(
        "--task",
        type=click.Choice(["detect", "instances", "embed"]),
        help="Give the results of this command.  [default: what the model was made for]",
    ),
    shared.threshold,
    shared.classes,
    shared.size,
    shared.yolo,
    shared.mask_model,
    shared.verbosity,
)
def export(options: Options, task: str | None) -> None:
    """Write a model for other programs.

    An ONNX file takes an RGB picture of any size and gives final results in its pixels. The options from
    --task on are built into it. transformers' layout is for video models.

    \b
    Examples:
      cvtool models export detr-resnet-50 -o detr.onnx
      cvtool models export runs/cells --task instances --threshold 0.3 -o cells.onnx
      cvtool models export runs/mgm --to transformers -o exported/
    """
    from cvtool.cli.predicting import request_of
    from cvtool.cli.progress import watch_slow_steps

    watch_slow_steps(options)
    request = request_of(options)
    assert options.output is not None
    if options.to == "transformers":
        if task or request != Request(options.model):
            raise UsageError("--to transformers writes the model as it is; leave out the other options")
        _write_folder(options.model, Path(options.output), options.overwrite)
    elif options.to or options.output.lower().endswith(".onnx"):
        _write_onnx(request, task, options.output, options.overwrite)
    else:
        raise UsageError(f"{options.output} does not end in .onnx; add --to onnx or --to transformers")


def _write_onnx(request: Request, task: str | None, path: str, overwrite: bool) -> None:
    from cvtool.formats.output import Output
    from cvtool.predict.checkpoint import find_checkpoint
    from cvtool.status import slow_step

    if not all(map(find_spec, _ONNX_MODULES)):
        raise CvtoolError("exporting to ONNX needs the onnx extra: pip install 'cvtool[onnx]'")
    if path == "-" and sys.stdout.isatty():
        raise UsageError("onnx is not text: pipe it somewhere, or name a file with -o")
    source = Path(find_checkpoint(request.model).source)

    def is_the_model(file: Path) -> bool:
        return file.suffix.lower() != ".onnx" and source in (file.resolve(), file.resolve().parent)

    with Output(path, False, overwrite, is_the_model) as output:
        output.check(())
        from cvtool.export.onnx_file import onnx_file

        with slow_step(f"Exporting {request.model}"):
            content = onnx_file(request, task)
        output.send(content)


def _write_folder(model: str, folder: Path, overwrite: bool) -> None:
    from cvtool.export.transformers_folder import for_transformers
    from cvtool.formats.output import Output
    from cvtool.model_spec import SPEC_FILE
    from cvtool.predict.checkpoint import find_checkpoint

    checkpoint = find_checkpoint(model)
    if (folder / SPEC_FILE).exists() or str(folder.resolve()) == checkpoint.source:
        raise UsageError(f"{folder} holds a run, or the model itself; choose another folder")
    output = Output(str(folder), True, overwrite, lambda file: False)
    output.check(())
    output.check_empty()
    for file_name, content in for_transformers(checkpoint).items():
        with output.create(PurePath(file_name)) as file:
            file.write(content)
