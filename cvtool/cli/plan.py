"""Settles a run's inputs, format and output from its options, and refuses what cannot work."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cvtool.batch.inputs import FileList, Inputs
from cvtool.cli.options import Options
from cvtool.errors import UsageError
from cvtool.formats.output import Output
from cvtool.formats.registry import Format, Layout
from cvtool.media.kinds import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from cvtool.media.source import STANDARD_STREAM


@dataclass(frozen=True)
class Plan:
    inputs: Inputs
    format: Format
    output: Output


def plan_run(options: Options, formats: Mapping[str, Format], inputs: Inputs | None = None) -> Plan:
    if options.every and options.fps:
        raise UsageError("give either --every or --fps, not both")
    if options.window and (options.every or options.fps):
        raise UsageError("--window picks its own frames; leave out --every and --fps")
    if options.max_skip and not options.skip_still:
        raise UsageError("--max-skip goes with --skip-still")
    inputs = inputs or _inputs(options)
    name = options.to or _implied_format(options.output, formats)
    is_folder = _writes_folder(name, formats[name], options.output, inputs)
    path = options.output or STANDARD_STREAM
    if path != STANDARD_STREAM:
        inputs.outputs.add(Path(os.path.realpath(path)))
    output = Output(path, is_folder, options.overwrite, inputs.includes)
    output.check(inputs.foreseeable(), formats[name].ending)
    output.outlasts_signal = formats[name].layout is Layout.STREAM and options.inputs == (STANDARD_STREAM,)
    if formats[name].is_dataset:
        output.check_empty()
    return Plan(inputs, formats[name], output)


def _inputs(options: Options) -> Inputs:
    given = ((options.files_from, b"\n"), (options.files0_from, b"\0"))
    lists = [FileList(path, separator) for path, separator in given if path is not None]
    if not options.inputs and not lists:
        raise UsageError("name at least one input: a file, a folder, or - for standard input")
    if [*options.inputs, options.files_from, options.files0_from].count(STANDARD_STREAM) > 1:
        raise UsageError("standard input can be read only once")
    if STANDARD_STREAM in options.inputs and sys.stdin.isatty():
        raise UsageError("- reads standard input, but nothing is piped in")
    return Inputs(options.inputs, lists, options.only, options.exclude)


def _implied_format(output: str | None, formats: Mapping[str, Format]) -> str:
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
