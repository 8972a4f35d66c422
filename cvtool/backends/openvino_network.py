"""The tuned CPU path: a network converted once, cached, and from then on run without torch."""

import logging
import os
import platform
from queue import LifoQueue

import numpy as np
import openvino

from cvtool.backends import compiled_cache
from cvtool.backends.hardware import Hardware
from cvtool.backends.network import Array, Recipe, Unconvertible
from cvtool.errors import CvtoolError, reason
from cvtool.status import slow_step

_TYPES = {"fp32": "f32", "bf16": "bf16", "fp16": "f16"}
_ISA_LIMITS = ("ONEDNN_MAX_CPU_ISA", "OV_CPU_MAX_ISA")
# Every new picture size adds kernels to a cache. Unbounded, memory would grow with a mixed folder.
_KERNELS_KEPT = 256


class OpenVinoNetwork:
    """Picture sizes are left open in the compiled model, so a new size compiles nothing."""

    def __init__(self, recipe: Recipe, hardware: Hardware) -> None:
        core = openvino.Core()
        abilities = core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        precision = _choose_precision(hardware.precision, abilities)
        processor = core.get_property("CPU", "FULL_DEVICE_NAME"), platform.machine(), abilities
        is_asked = hardware.precision == precision != "fp32"
        target = (precision, is_asked, openvino.__version__, processor, *map(os.environ.get, _ISA_LIMITS))
        *self._blobs, stage_types = compiled_cache.read_or_build(
            compiled_cache.entry_path(recipe, target), lambda: _compile(core, recipe, precision, is_asked)
        )
        if not self._blobs:
            raise Unconvertible
        # One picture in a large network keeps about four cores busy, and each further stream costs memory.
        usual = hardware.threads if recipe.is_small else max(1, hardware.threads // 4)
        streams = min(hardware.batch_size or usual, hardware.threads)
        settings = {
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": hardware.threads,
            "ENABLE_CPU_PINNING": False,  # other programs, and our own decoders, share the cores
            "CPU_RUNTIME_CACHE_CAPACITY": _KERNELS_KEPT,
        }
        stages = [
            core.import_model(
                openvino.Tensor(np.frombuffer(blob, np.uint8), shared_memory=True),
                "CPU",
                settings | {"INFERENCE_PRECISION_HINT": stage_type},
            )
            for blob, stage_type in zip(self._blobs, bytes(stage_types).decode().split(), strict=True)
        ]
        self._idle: LifoQueue[list[openvino.InferRequest]] = LifoQueue()
        for _ in range(streams):
            self._idle.put([stage.create_infer_request() for stage in stages])

    def __call__(self, *inputs: Array) -> tuple[Array, ...]:
        arrays = tuple(array[None] for array in inputs)
        requests = self._idle.get()
        try:
            for request in requests:
                arrays = request.infer(arrays, share_inputs=True).to_tuple()
        finally:
            self._idle.put(requests)
        return tuple(array[0] for array in arrays)


def _choose_precision(asked: str, abilities: list[str]) -> str:
    if asked == "auto":
        return "bf16" if "BF16" in abilities else "fp32"
    if asked.upper() not in abilities:
        raise CvtoolError(f"this processor has no {asked} arithmetic; leave --precision at auto")
    return asked


def _compile(core: openvino.Core, recipe: Recipe, precision: str, is_asked: bool) -> list[bytes]:
    """One blob per stage, then the list of their precisions. None if the network is left to torch."""
    with slow_step(f"Compiling {recipe.weights.name} for this processor (once)"):
        from cvtool.backends.openvino_conversion import convert_stages
        from cvtool.backends.openvino_trials import check_conversion

        network = recipe.build()
        blobs, stage_types = [], []
        try:
            converted = list(convert_stages(network))
            check_conversion(core, converted, network.trials)
            for model, stage in converted:
                in_fp32 = stage.needs_fp32 or (stage.prefers_fp32 and not is_asked)
                stage_types.append(_TYPES["fp32" if in_fp32 else precision])
                compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": stage_types[-1]})
                blobs.append(compiled.export_model().getvalue())
        except Exception as error:  # torch and OpenVINO raise many kinds
            if not network.trials or isinstance(error, MemoryError):
                raise
            logging.getLogger("cvtool").warning(
                f"{recipe.weights.name} will run in torch, which is slower. OpenVINO: {reason(error):.120}"
            )
            return [b"torch"]
        return [*blobs, " ".join(stage_types).encode()]
