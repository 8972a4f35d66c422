"""All that a run's results depend on, which --resume holds against the state of the output."""

import os
import zlib

import click
from click.core import ParameterSource

from cvtool.batch.state import Settings
from cvtool.cli.options import Options
from cvtool.cli.plan import Plan
from cvtool.formats.registry import Layout
from cvtool.predict.catalogue import BUILT_IN
from cvtool.records import ClassTable

# Options that choose the inputs or the machine, and so leave each input's result as it is.
_FREE_OPTIONS = frozenset(
    "inputs files_from files0_from only exclude to output overwrite resume ray device threads batch_size "
    "quiet verbose".split()
)


def command_settings(plan: Plan) -> Settings:
    context = click.get_current_context()
    settings = {"the command": str(context.command.name), "--to": plan.format_name}
    for option in context.command.params:
        name, value = str(option.name), context.params.get(str(option.name))
        is_default = context.get_parameter_source(name) is ParameterSource.DEFAULT or value == option.default
        if name not in _FREE_OPTIONS and not is_default:
            shown = ",".join(sorted(value)) if name == "classes" and value else value
            settings[option.opts[-1]] = "given" if value is True else ascii(str(shown))[1:-1]
    is_about_one = plan.format.layout is Layout.FILE_PER_INPUT and plan.output.file
    if is_about_one or (plan.format_name == "mv-extractor" and plan.inputs.is_single_file):
        settings["the input"] = ascii(plan.inputs.named[0])[1:-1]
    if plan.format.is_dataset and plan.output.file:  # it names its images from there
        root = os.path.relpath(plan.inputs.root, plan.output.file.parent)
        settings["the folder of the inputs"] = ascii(root)[1:-1]
    return settings


def model_settings(options: Options, classes: ClassTable) -> Settings:
    from cvtool.predict.checkpoint import find_checkpoint  # mvextract starts sooner without it

    facts = {"the checksum of the class names": f"{zlib.crc32(repr(dict(classes)).encode()):08x}"}
    given = click.get_current_context().params
    if not given.get("boxes"):
        # A run folder may be spelled in many ways, and moved.
        is_local = options.model not in BUILT_IN and os.path.exists(options.model)
        name = os.path.basename(os.path.abspath(options.model)) if is_local else options.model
        facts = {"--model": ascii(name)[1:-1]} | facts
        facts["the checksum of the model"] = find_checkpoint(options.model).checksum
    if options.mask_model not in BUILT_IN:  # which might be downloaded for nothing
        facts["the checksum of the mask model"] = find_checkpoint(options.mask_model).checksum
    return facts
