"""Settles a run's inputs, format and output from its options, and refuses what cannot work."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import click

from cvtool.batch.inputs import FileList, Inputs, Shard
from cvtool.batch.state import State
from cvtool.cli.messages import complain
from cvtool.cli.options import Options
from cvtool.errors import CvtoolError, UsageError
from cvtool.formats.output import Output
from cvtool.formats.registry import Format, Layout
from cvtool.media.kinds import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from cvtool.media.source import STANDARD_STREAM

_OTHER_SUFFIXES = frozenset(".json .csv .tsv .xlsx .xml .yaml .html .npy .npz .parquet .pkl .zip".split())
"""Whoever names an output so expects something other than JSON lines."""


@dataclass(frozen=True)
class Plan:
    inputs: Inputs
    format_name: str
    format: Format
    output: Output
    state: State | None
    """Of the run that made the output, if it is still there."""


def plan_run(options: Options, formats: Mapping[str, Format], inputs: Inputs | None = None) -> Plan:
    inputs = inputs or _inputs(options)
    inputs.shard = Shard(*map(int, options.shard.split("/"))) if options.shard else None
    name = options.to or implied_format(options.output, formats)
    is_unsaid = name == "events" or (name == "jsonl" and not options.to)
    if is_unsaid and Path(options.output or "").suffix.lower() in _OTHER_SUFFIXES:
        complain(f"{options.output} will hold JSON lines; --to chooses among {', '.join(formats)}")
    format, path = formats[name], options.output or STANDARD_STREAM
    is_folder = _writes_folder(name, format, options.output, inputs)
    # Shards can fill one folder together, unless each would write its own summary there.
    share = options.shard if is_folder and not format.gathers else None
    output = Output(path, is_folder, options.overwrite, inputs.includes, share)
    _check_spread(options, inputs, output)
    if options.resume and is_folder and ".npz" not in format.suffixes:
        _refuse_feeding_on_itself(inputs, path)
    if path != STANDARD_STREAM:
        inputs.outputs.add(Path(os.path.realpath(path)))
    lock(output)
    state = _state(options, output) if output.sidecar else None
    if not output.is_continued:
        output.check(inputs.foreseeable(), format.ending)
        if format.is_dataset:
            output.check_empty()
    output.outlasts_signal = format.layout is Layout.STREAM and options.inputs == (STANDARD_STREAM,)
    return Plan(inputs, name, format, output, state)


def lock(output: Output) -> None:
    """For as long as the command runs."""
    output.check_place()
    if output.sidecar:
        click.get_current_context().with_resource(output.sidecar.locked())


def _state(options: Options, output: Output) -> State | None:
    try:
        state = State.read(output)
    except CvtoolError:
        if not options.overwrite:
            raise
        return None
    if state and state.is_resumed and not (options.resume or options.overwrite):
        raise CvtoolError(
            f"{output.file or output.folder} belongs to a run with --resume; "
            "add --resume to go on with it, or --overwrite to start afresh"
        )
    output.is_continued = options.resume and state is not None
    if options.resume and not state and output.file and output.file.is_file():
        raise CvtoolError(f"{output.file} has no state to resume from; run once with --overwrite instead")
    return state


def _check_spread(options: Options, inputs: Inputs, output: Output) -> None:
    if options.resume and options.overwrite:
        raise UsageError("give either --resume or --overwrite, not both")
    if options.resume and not output.sidecar:
        raise UsageError("--resume needs -o with a file or folder")
    for name in ("resume", "shard", "ray"):
        if getattr(options, name) and not inputs.can_be_read_again:
            raise UsageError(f"--{name} needs files; it cannot go with a picture or video on standard input")


def _refuse_feeding_on_itself(inputs: Inputs, folder: str) -> None:
    if os.path.realpath(folder) in map(os.path.realpath, inputs.named):
        raise UsageError(
            f"the next run would take the results in {folder} for inputs; name a subfolder with -o"
        )


def _inputs(options: Options) -> Inputs:
    given = ((options.files_from, b"\n"), (options.files0_from, b"\0"))
    lists = [FileList(path, separator) for path, separator in given if path is not None]
    if not options.inputs and not lists:
        raise UsageError("name at least one input: a file, a folder, or - for standard input")
    if [*options.inputs, options.files_from, options.files0_from].count(STANDARD_STREAM) > 1:
        raise UsageError("standard input can be read only once; give - once, and the rest as files")
    if STANDARD_STREAM in options.inputs and sys.stdin.isatty():
        raise UsageError("- reads standard input, but nothing is piped in; pipe something in, or name a file")
    return Inputs(options.inputs, lists, options.only, options.exclude)


def implied_format(output: str | None, formats: Mapping[str, Format]) -> str:
    if output is None:
        return "table" if sys.stdout.isatty() and "table" in formats else next(iter(formats))
    suffix = Path(output).suffix.lower()
    telling = {name: format for name, format in formats.items() if not format.is_plain_text}
    implied = next((name for name, format in telling.items() if suffix in format.suffixes), None)
    if implied is None:
        _refuse_media_name(suffix)
    return implied or next(iter(formats))


def _refuse_media_name(suffix: str) -> None:
    if suffix in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
        raise UsageError(
            f"cannot write a {suffix} file here; name a folder, or a .jpg, .png, .mp4 or .mkv file"
        )


def _names_file(output: str) -> bool:
    return bool(Path(output).suffix) or os.path.exists(output)


def _writes_folder(name: str, format: Format, output: str | None, inputs: Inputs) -> bool:
    if output == "":
        raise UsageError("-o needs a name")
    names_folder = output not in (None, STANDARD_STREAM) and (
        output.endswith(os.sep) or os.path.isdir(output)
    )
    if format.layout is Layout.FILE_OR_FOLDER:
        return names_folder or (output not in (None, STANDARD_STREAM) and not _names_file(output))
    if format.layout is Layout.STREAM:
        if names_folder:
            raise UsageError(
                f"{name} is one file, but {output} is a folder; name a file, or a format with --to"
            )
        return False
    if format.is_plain_text and output in (None, STANDARD_STREAM) and inputs.is_single_file:
        return False
    if output is None:
        raise UsageError(f"{name} writes files: say where with -o")
    if names_folder or (output != STANDARD_STREAM and Path(output).suffix.lower() not in format.suffixes):
        if not names_folder:
            _refuse_media_name(Path(output).suffix.lower())
        return True
    if format.layout is Layout.FOLDER or not inputs.is_single_file:
        raise UsageError(f"{name} writes several files here, so -o must name a folder")
    if output == STANDARD_STREAM and sys.stdout.isatty():
        raise UsageError(f"{name} is not text: pipe it somewhere, or name a file with -o")
    return False
