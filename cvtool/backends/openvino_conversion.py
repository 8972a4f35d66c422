"""Converts a torch network to OpenVINO. Imported only when the cache has no entry for it."""

import warnings
from collections.abc import Iterator

import openvino
import torch
from openvino.tools.ovc.logger import get_logger_state, restore_logger_state

from cvtool.models.stages import Stage, StagedNetwork


def convert_stages(network: StagedNetwork) -> Iterator[tuple[openvino.Model, Stage]]:
    """Each stage with its model, which takes one picture at a time."""
    inputs = network.example_inputs
    for stage in network.stages:
        assert isinstance(stage, Stage)
        shapes = [
            [
                -1 if axis in stage.free_axes.get(position, ()) else length
                for axis, length in enumerate(tensor.shape)
            ]
            for position, tensor in enumerate(inputs)
        ]
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            # Left to itself, OpenVINO traces twice more to compare the graphs.
            traced = torch.jit.trace(stage, inputs, check_trace=False)
            logging_state = get_logger_state()
            try:
                model = openvino.convert_model(traced, example_input=inputs, input=shapes)
            finally:  # a failure would leave all warnings silenced
                restore_logger_state(logging_state)
            inputs = stage(*inputs)
        yield model, stage
