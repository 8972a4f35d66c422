"""The inputs and outputs of ONNX files, with the words that the files carry about them."""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from cvtool.backends.onnx_graph import Value, cast, op


class Port(NamedTuple):
    name: str
    dtype: type[np.generic]
    shape: tuple[int | str, ...]
    meaning: str

    def as_input(self) -> Value:
        """Added to the graph when it is first asked for."""
        for value in op.builder.graph.inputs:
            if value.name == self.name:
                return value
        value = op.builder.input(self.name, ir.DataType.from_numpy(np.dtype(self.dtype)), self.shape)
        value.doc_string = self.meaning
        return value

    def as_output(self, result: Value) -> Value:
        value = cast(result, self.dtype)
        value.name, value.shape, value.doc_string = self.name, ir.Shape(self.shape), self.meaning
        value.dtype = ir.DataType.from_numpy(np.dtype(self.dtype))
        return value


Results = dict[Port, Value]

PLANE = ("height", "width")
IMAGE = Port("image", np.uint8, (*PLANE, 3), "An upright RGB picture of any size.")
BOXES = Port("boxes", np.float32, ("objects", 4), "x1, y1, x2, y2 of each object, in the picture's pixels.")
SCORES = Port("scores", np.float32, ("objects",), "From 0 to 1, best first. None is below the threshold.")
CLASS_IDS = Port("class_ids", np.int32, ("objects",), "The class of each, as a key of `classes`.")
MASKS = Port("masks", np.bool_, ("objects", *PLANE), "The pixels of each object.")
LABEL_MAP = Port("label_map", np.int32, PLANE, "Each pixel's class, as a key of `classes`; -1 for none.")
