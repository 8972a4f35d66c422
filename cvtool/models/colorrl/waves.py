"""Plane waves over the picture, from which the agents learn where they are.

A convolutional network sees two touching objects alike, so neither has a reason to take the 1 and leave
the 0. A wave gives them one: an object can take the sign that the wave has at its middle.
"""

import math

import torch
from torch import Tensor

from cvtool.models import parts
from cvtool.models.stages import Stage

CELL = 2
"""The steps work on cells of this many pixels a side."""
# In diameters of the usual object. Under the first, neighbours get opposite signs; the second suits giants.
_PERIODS = (2.4, 6.0)
WAVES = 2 * len(_PERIODS)
"""For each step: the sines, then the cosines."""
# In half turns, for steps 1 to 7. Each is as far as can be from those before it.
_DIRECTIONS = (0, 1 / 2, 1 / 4, 3 / 4, 1 / 8, 5 / 8, 3 / 8)


class Waves(Stage):
    needs_fp32 = True
    free_axes = {0: (1, 2)}
    across: Tensor
    down: Tensor

    def __init__(self, steps: int, diameter: float) -> None:
        super().__init__()
        angles = math.pi * torch.tensor(_DIRECTIONS[: steps - 1])[:, None]
        per_cell = 2 * math.pi * CELL / (diameter * torch.tensor(_PERIODS))
        self.register_buffer("across", angles.cos() * per_cell, persistent=False)
        self.register_buffer("down", angles.sin() * per_cell, persistent=False)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The (B, H, W, 3) pixels again, and (B, T - 1, WAVES, H / CELL, W / CELL) waves."""
        batch, height, width, _ = pixels.shape
        rows, columns = (torch.arange(side // CELL, device=pixels.device).float() for side in (height, width))
        phases = self.down[None, :, :, None, None] * rows[:, None] + self.across[:, :, None, None] * columns
        if self.training:  # so that the picture's border says nothing about the waves
            phases = phases + 2 * math.pi * parts.random(pixels, *phases.shape[1:3], 1, 1)
        return pixels, torch.cat([phases.sin(), phases.cos()], 2).expand(batch, -1, -1, -1, -1)
