"""Motion-guided masked pre-training (Fan et al. 2023)."""

import math
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from cvtool.backends.hardware import Hardware
from cvtool.model_spec import ModelSpec
from cvtool.models.stages import Trainable
from cvtool.models.video.blocks import Block
from cvtool.models.video.config import VideoConfig
from cvtool.models.video.networks import MaskedAutoencoder
from cvtool.training import ranks
from cvtool.training.data import Data, Tensors
from cvtool.training.freezing import Freezing
from cvtool.training.task import Probe, Task
from cvtool.training.video.footage import Footage, Shot
from cvtool.training.video.masks import NEED_MOTION, hidden_count, hide, token_indices
from cvtool.training.video.rates import layer_share
from cvtool.training.video.reconstruction import Reconstruction
from cvtool.training.video.start import VideoStart
from cvtool.training.video.videos import VideoData, read_unlabelled

# Of the decoder's rate. Pixels are a poorer teacher than the one that image weights had.
_IMAGE_ENCODER_RATE, _ENCODER_RATE = 0.05, 0.5


class Pretrain(Task):
    headline = "explained"
    examples_name = "clips"
    batch_size = 8
    learning_rate = 3e-4
    weight_decay = 0.05
    betas = (0.9, 0.95)
    largest_gradient = 1.0
    examples_wanted = 2000
    is_replayable = True
    repeated_layers = (Block,)
    read = staticmethod(read_unlabelled)
    start = staticmethod(VideoStart.of)

    @staticmethod
    def design(start: ModelSpec, data: Data, size: int | None) -> ModelSpec:
        return start

    def __init__(self, spec: ModelSpec, data: Data, threads: int) -> None:
        assert isinstance(data, VideoData) and spec.clips and spec.clips.mask and spec.clips.mask_ratio
        self._mask, self._ratio, stride = spec.clips.mask, spec.clips.mask_ratio, spec.clips.stride
        self.config = config = VideoConfig(**spec.options)
        self.pieces, self.held_out = data.pieces(config.frames * stride)
        self._footage = Footage(
            [self.pieces, self.held_out], config, stride, threads, with_motion=self._mask in NEED_MOTION
        )
        self.epoch = list(range(len(self.pieces)))
        steps, tokens = config.grid[0], math.prod(config.grid[1:])
        self._hidden, self._tokens = steps * hidden_count(tokens, self._ratio), steps * tokens
        # The decoder sees every token, but is about a tenth of the encoder's size.
        self.example_pixels = (1.1 * self._tokens - self._hidden) * config.patch**2
        self.validation_pixels = len(self.held_out) * self.example_pixels

    def freezing(self, asked: str, model: Trainable, images: int, probe: Probe) -> Freezing:
        reason = (
            f"{self._mask} masks hide {self._hidden:,} of {self._tokens:,} tokens; an epoch takes a clip "
            f"from each of {len(self.pieces):,} pieces of video, and {len(self.held_out):,} more validate"
        )
        return Freezing(
            0, _IMAGE_ENCODER_RATE if self.config.like_image_model else _ENCODER_RATE, False, reason
        )

    def validation(self, model: Trainable, spec: ModelSpec, data: Data, hardware: Hardware) -> Reconstruction:
        return Reconstruction(self, model, hardware)

    def rate_share(self, parameter: str, freezing: Freezing) -> float:
        decays = self.config.like_image_model and parameter.startswith("encoder.")
        return super().rate_share(parameter, freezing) * (
            layer_share(parameter, self.config.depth) if decays else 1
        )

    def batch(self, images: Sequence[int], probe: Probe) -> Tensors:
        shots = [Shot.at_random(self.pieces[index]) for index in ranks.own(images)]
        pixels, motion = self._footage.clips(shots)
        clips = zip(ranks.own(images), pixels, motion, strict=True)
        masks = [hide(self._mask, self._ratio, *clip) for _, *clip in clips]
        return pixels, *token_indices(torch.stack(masks))

    def masked(self, shot: Shot) -> tuple[Tensor, Tensor]:
        """(T, S, S, 3) pixels, and (steps, side, side) flags for the tokens to hide."""
        (pixels,), (motion,) = self._footage.clips([shot])
        return pixels, hide(self._mask, self._ratio, pixels, motion)

    def loss(self, model: Trainable, *batch: Tensor) -> Tensor:
        return cast(MaskedAutoencoder, model).loss(*batch)
