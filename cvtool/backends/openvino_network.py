"""The tuned CPU path: a network converted once, cached, and from then on run without torch."""

import logging
import os
import platform
import zlib
from collections.abc import Mapping
from functools import cache
from queue import LifoQueue
from typing import TYPE_CHECKING

import numpy as np
import openvino

from cvtool.backends import compiled_cache
from cvtool.backends.hardware import Hardware
from cvtool.backends.network import Array, Recipe, Unconvertible, Weights
from cvtool.errors import CvtoolError, UsageError, reason
from cvtool.status import slow_step

if TYPE_CHECKING:
    from cvtool.backends.ranges import Channels

_TYPES = {"fp32": "f32", "bf16": "bf16", "fp16": "f16"}
_ISA_LIMITS = ("ONEDNN_MAX_CPU_ISA", "OV_CPU_MAX_ISA")
# Every new picture size adds kernels to a cache. Unbounded, memory would grow with a mixed folder.
# Twice as many save under 2% of the time, and let it grow by over a tenth from 200 photos to 2,000.
_KERNELS_KEPT = 320


@cache
def _core() -> openvino.Core:
    """One for the process. Each sets a stack for signals, and freed out of order they leave a dead one."""
    return openvino.Core()


class OpenVinoNetwork:
    """Picture sizes are left open in the compiled model, so a new size compiles nothing."""

    def __init__(self, recipe: Recipe, hardware: Hardware) -> None:
        core = _core()
        abilities = core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        precision = _choose_precision(hardware.precision, abilities)
        calibration = _calibration(recipe.weights, hardware.precision)
        processor = core.get_property("CPU", "FULL_DEVICE_NAME"), platform.machine(), abilities
        choice = precision, hardware.precision, zlib.crc32(calibration)
        target = (choice, openvino.__version__, processor, *map(os.environ.get, _ISA_LIMITS))
        *self._blobs, stage_types = compiled_cache.read_or_build(
            compiled_cache.entry_path(recipe, target),
            lambda: _compile(core, recipe, precision, hardware.precision, calibration),
        )
        if not self._blobs:
            raise Unconvertible
        # One picture in a large network keeps about four cores busy, and each further stream costs memory.
        # A second picture fills the gaps between the first one's layers.
        usual = hardware.threads if recipe.is_small else max(2, hardware.threads // 4)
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
        for _ in range(streams + (streams > 1)):  # one waits in OpenVINO's queue, so that no stream idles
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
    """Of the layers that do not run in int8."""
    if asked != "auto" and asked.upper() not in abilities:
        raise CvtoolError(f"this processor has no {asked} arithmetic; leave --precision at auto")
    if asked in ("auto", "int8"):
        return "bf16" if "BF16" in abilities else "fp32"
    return asked


def _calibration(weights: Weights, asked: str) -> bytes:
    """The file of ranges, unread until something is compiled. Empty unless int8 is in question."""
    # int8's speed and accuracy are known on x86 only.
    is_wanted = asked == "int8" or (asked == "auto" and platform.machine() == "x86_64")
    if is_wanted and weights.ranges_file.is_file():
        return weights.ranges_file.read_bytes()
    if asked == "int8":
        raise UsageError(
            f"{weights.name} has no calibration ranges, which int8 needs; leave --precision at auto "
            "(`cvtool finetune` calibrates the models that it trains)"
        )
    return b""


def _int8_layers(calibration: bytes, weights: Weights, asked: str) -> Mapping[str, "Channels"]:
    from cvtool.backends.ranges import Ranges

    ranges = Ranges.fitting(calibration, weights.folder()) if calibration else None
    if ranges is None and asked == "int8":
        raise CvtoolError(
            f"{weights.ranges_file} is damaged or was made for other weights; leave --precision at auto"
        )
    return ranges.layers if ranges and (ranges.is_default or asked == "int8") else {}


def _compile(
    core: openvino.Core, recipe: Recipe, precision: str, asked: str, calibration: bytes
) -> list[bytes]:
    """One blob per stage, then the list of their precisions. None if the network is left to torch."""
    with slow_step(f"Compiling {recipe.weights.name} for this processor (once)"):
        layers = _int8_layers(calibration, recipe.weights, asked)
        from cvtool.backends.openvino_conversion import convert_stages
        from cvtool.backends.openvino_int8 import quantise
        from cvtool.backends.openvino_trials import check_conversion
        from cvtool.models.folding import fold_batch_norms

        network = recipe.build()
        if layers:  # OpenVINO's own folding loses the names by which layers are found
            fold_batch_norms(network)
        blobs, stage_types = [], []
        try:
            converted = list(convert_stages(network))
            check_conversion(core, converted, network.trials)
            for model, stage in converted:
                in_fp32 = stage.needs_fp32 or (stage.prefers_fp32 and asked == "auto")
                if layers:  # every processor with bf16 has VNNI
                    quantise(model, type(stage).__name__, layers, has_vnni=precision == "bf16")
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
