"""Brings a frame to the size that a network takes, on the GPU if the network is on one."""

import numpy as np

from cvtool.backends.gpu_network import Fitting, GpuNetwork
from cvtool.backends.network import Array, Network
from cvtool.media.frame import Frame, Size


def run_on_frame(
    network: Network,
    frame: Frame,
    size: Size,
    canvas: Size | None = None,
    fill: int = 0,
    held_from: int | None = None,
) -> tuple[Array, ...]:
    """Shows `network` the frame at `size`, in the middle of a `canvas` of `fill` if there is one.

    For `held_from`, see `GpuNetwork.run`.
    """
    canvas = canvas or size
    left, top = corner_on(canvas, size)
    if isinstance(network, GpuNetwork):
        return network.run([Fitting(frame.pixels_near(size), size, canvas, (left, top), fill)], held_from)
    if canvas == size:
        return network(frame.pixels(size))
    margins = (top, canvas[1] - size[1] - top), (left, canvas[0] - size[0] - left), (0, 0)
    return network(np.pad(frame.pixels(size), margins, constant_values=fill))


def corner_on(canvas: Size, size: Size) -> tuple[int, int]:
    return (canvas[0] - size[0]) // 2, (canvas[1] - size[1]) // 2
