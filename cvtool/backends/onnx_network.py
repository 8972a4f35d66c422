"""A network that is not run but written into the ONNX graph being built."""

import io
import warnings

import onnx
import onnx_ir as ir
import torch
from torch import Tensor, nn

from cvtool.backends.network import Recipe
from cvtool.backends.onnx_graph import OPSET, Value, spliced
from cvtool.backends.onnx_operators import register_operators
from cvtool.errors import CvtoolError, reason
from cvtool.models.stages import Stage


class OnnxNetwork:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe

    def __call__(self, *inputs: Value) -> tuple[Value, ...]:
        """Takes and gives values of the graph. Each call adds a copy of the weights."""
        named = {f"input{position}": value for position, value in enumerate(inputs)}
        return tuple(spliced(self._traced(list(named)), named))

    def _traced(self, names: list[str]) -> ir.Graph:
        network, model = self._recipe.build(), self._recipe.weights.name
        if sum(weight.nbytes for weight in network.parameters()) > onnx.checker.MAXIMUM_PROTOBUF:
            raise CvtoolError(f"{model} is past the 2 GB that one ONNX file can hold; export a smaller model")
        first, file = network.stages[0], io.BytesIO()
        assert isinstance(first, Stage)
        free_axes = {
            name: [axis - 1 for axis in first.free_axes.get(position, ())]
            for position, name in enumerate(names)
        }
        register_operators()
        try:
            with warnings.catch_warnings(action="ignore"), torch.no_grad():
                # Traced, as for OpenVINO, so that both take the same branches. torch.export would also
                # need a proof of every size that a network derives from the picture's.
                torch.onnx.export(
                    _Unbatched(network.stages).eval(),
                    tuple(example[0] for example in network.example_inputs),
                    file,  # type: ignore[arg-type]
                    input_names=names,
                    dynamic_axes=free_axes,
                    opset_version=OPSET,
                    dynamo=False,
                )
        except RuntimeError as error:
            cause = reason(error).split(". ")[0]
            raise CvtoolError(
                f"torch cannot write {model} as ONNX: {cause}; docs/export.md lists the models that it can"
            ) from error
        return ir.from_proto(onnx.load_from_string(file.getvalue())).graph


class _Unbatched(nn.Module):
    def __init__(self, stages: nn.ModuleList) -> None:
        super().__init__()
        self.stages = stages

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        tensors = [tensor[None] for tensor in inputs]
        for stage in self.stages:
            tensors = stage(*tensors)
        return tuple(tensor[0] for tensor in tensors)
