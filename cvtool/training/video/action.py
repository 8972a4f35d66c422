"""Training a classifier of clips."""

import math
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from cvtool.model_spec import ModelSpec
from cvtool.models.stages import Trainable
from cvtool.models.video.config import VideoConfig
from cvtool.models.video.encoder import VideoEncoder
from cvtool.models.video.inflation import stressing_motion
from cvtool.predict.classifier import MOST_CLIPS
from cvtool.training.classify import Classify
from cvtool.training.data import Data, Tensors
from cvtool.training.freezing import Freezing, stages_to_freeze
from cvtool.training.probe import held_out_recalls, skill
from cvtool.training.task import Probe
from cvtool.training.video.footage import Footage, Shot
from cvtool.training.video.rates import layer_share
from cvtool.training.video.videos import VideoData

_PROBED_TOKENS = 64_000
_MOTION_GAIN = 3.0
# A probe sees little of what fine-tuning makes of motion, so looks alone must beat it by this much skill.
_CLEARLY_BETTER = 0.2
_FOLDS = 4
# The probe's head is sure of features that are about to change, and would drag the encoder about.
_HEAD_CONFIDENCE = 0.25
_ENCODER_RATE = 0.1
# Weights that were trained to fill in pixels have further to go than ones that know objects.
_PIXEL_ENCODER_RATE = 0.5


class Action(Classify):
    examples_name = "clips"
    batch_size = 8
    learning_rate = 5e-4
    weight_decay = 0.05
    largest_gradient = 1.0
    examples_wanted = 1100
    most_lengths = 2

    def __init__(self, spec: ModelSpec, data: Data, threads: int) -> None:
        assert isinstance(data, VideoData) and spec.clips
        self._clips = spec.clips
        self._config = config = VideoConfig(**spec.options)
        span, tokens = config.frames * spec.clips.stride, math.prod(config.grid)
        self._pieces = [data.videos[record.file].pieces(span) for record in data.train]
        everything = [piece for pieces in self._pieces for piece in pieces]
        self._footage = Footage(everything, config, spec.clips.stride, threads, with_motion=False)
        self._take_labels(spec, data)
        self._most_probed = _PROBED_TOKENS // max(tokens, 256)
        self._probed: dict[int, Tensor] = {}
        self.example_pixels = tokens * config.patch**2
        counts = (data.videos[record.file].timeline.count for record in data.val)
        self.validation_pixels = self.example_pixels * sum(min(MOST_CLIPS, -(-n // span)) for n in counts)

    def probe(self, model: Trainable) -> Probe:
        self._chosen = super()._spread_over_classes()
        if self._clips.motion_gain is None:
            self._clips.motion_gain = self._settle_motion_gain(model)
        probe = super().probe(model)
        for tensor in model.head.parameters():
            tensor.mul_(_HEAD_CONFIDENCE)
        return probe

    def freezing(self, asked: str, model: Trainable, images: int, probe: Probe) -> Freezing:
        stages, total = stages_to_freeze(asked, model, automatic=0)
        reason = (
            f"freeze {asked}: {stages} of {total} layers are frozen, and earlier ones learn more slowly; "
            f"a linear probe scores {probe.similarity:.2f}; the motion gain is {self._clips.motion_gain:g}, "
            f"and clips are {'' if probe.mirror_safe else 'not '}mirrored"
        )
        rate = _ENCODER_RATE if self._config.like_image_model else _PIXEL_ENCODER_RATE
        return Freezing(stages, rate, False, reason)

    def rate_share(self, parameter: str, freezing: Freezing) -> float:
        decay = layer_share(parameter, self._config.depth) if parameter.startswith("encoder.") else 1
        return super().rate_share(parameter, freezing) * decay

    def batch(self, images: Sequence[int], probe: Probe) -> Tensors:
        choices = (self._pieces[video] for video in images)
        shots = [
            Shot.at_random(pieces[int(torch.randint(len(pieces), ()))], probe.mirror_safe)
            for pieces in choices
        ]
        return self._footage.clips(shots)[0], self._labels[list(images)]

    def _settle_motion_gain(self, model: Trainable) -> float:
        """Stresses the change between frames, unless looks alone tell the classes apart clearly better."""
        kernel = cast(VideoEncoder, model.encoder).embed.weight.data
        videos, plain = self._chosen.sort().values, kernel.clone()
        labels = self._labels[videos].to(kernel.device)
        # Clips with neighbouring names tend to share a scene, so each fold is a run of them.
        folds = torch.zeros_like(labels)
        for label in labels.unique():
            count = int((labels == label).sum())
            folds[labels == label] = torch.arange(count, device=folds.device) * _FOLDS // count
        trials = {}
        for gain, allowance in ((_MOTION_GAIN, 0), (0.0, _CLEARLY_BETTER)):
            _overwrite(kernel, stressing_motion(plain, gain))
            features = self._features(model, videos, mirrored=False)
            skills = [skill(*held_out_recalls(features, labels, folds == fold)) for fold in range(_FOLDS)]
            trials[gain] = sum(skills) / _FOLDS - allowance, features
        gain = max(trials, key=lambda gain: trials[gain][0])
        _overwrite(kernel, stressing_motion(plain, gain))
        self._probed = dict(zip(videos.tolist(), trials[gain][1], strict=True))
        return gain

    def _spread_over_classes(self) -> Tensor:
        return self._chosen

    def _features(self, model: Trainable, images: Tensor, mirrored: bool) -> Tensor:
        if self._probed and not mirrored:
            return torch.stack([self._probed[video] for video in images.tolist()])
        return super()._features(model, images, mirrored)

    def _whole_pixels(self, images: Sequence[int], mirrored: bool) -> Tensor:
        middles = (self._pieces[video][len(self._pieces[video]) // 2] for video in images)
        return self._footage.clips([Shot(piece, mirrored=mirrored) for piece in middles])[0]


def _overwrite(weights: Tensor, new: Tensor) -> None:
    weights.copy_(new)
    torch.clear_autocast_cache()  # which holds the old ones in bf16
