"""Training a classifier of clips."""

import math
import time
from collections.abc import Sequence
from statistics import fmean
from typing import cast

import torch
from torch import Tensor

from cvtool.media.clips import read_clips
from cvtool.media.frame import Frame
from cvtool.model_spec import ModelSpec
from cvtool.models.stages import Trainable
from cvtool.models.video.blocks import Block
from cvtool.models.video.config import VideoConfig
from cvtool.models.video.encoder import VideoEncoder
from cvtool.models.video.inflation import reweighted
from cvtool.predict.classifier import MOST_CLIPS, ImageClassifier
from cvtool.predict.request import Request
from cvtool.records import Record
from cvtool.training import ranks
from cvtool.training.classify import Classify
from cvtool.training.data import Data, Tensors
from cvtool.training.freezing import Freezing, stages_to_freeze
from cvtool.training.probe import held_out_recalls, skill
from cvtool.training.task import Probe
from cvtool.training.video.footage import Footage, Shot
from cvtool.training.video.rates import layer_share
from cvtool.training.video.start import VideoStart
from cvtool.training.video.videos import Piece, VideoData, read_labelled

_PROBED_TOKENS = 64_000
_MOST_KEPT_PIXELS = 300_000_000
# The weights of looks and of motion, and the skill that a linear probe is given on top: it sees less of
# what fine-tuning makes of motion, and looks tempt a model to learn scenes instead of actions.
_EMPHASES = {"motion": (0.1, 2, 0.1), "looks and motion": (1, 3, 0.05), "looks": (1, 0, 0)}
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
    jitter = 0
    is_replayable = True
    repeated_layers = (Block,)
    read = staticmethod(read_labelled)
    start = staticmethod(VideoStart.of)

    def __init__(self, spec: ModelSpec, data: Data, threads: int) -> None:
        assert isinstance(data, VideoData) and spec.clips
        self._clips = spec.clips
        self._config = config = VideoConfig(**spec.options)
        span, tokens = config.frames * spec.clips.stride, math.prod(config.grid)
        self._pieces = [data.videos[record.file].pieces(span) for record in data.train]
        self._take_labels(spec, data)
        by_class: list[list[Piece]] = [[] for _ in spec.outputs]
        for label, pieces in zip(self._labels.tolist(), self._pieces, strict=True):
            by_class[label] += pieces
        self._footage = Footage(by_class, config, spec.clips.stride, threads, with_motion=False)
        self._most_probed = _PROBED_TOKENS // max(tokens, 256)
        self._viewing, self._threads = ImageClassifier(spec, Request("training")).viewing, threads
        self._validated: dict[str, Frame] = {}
        self.example_pixels = tokens * config.patch**2
        counts = (data.videos[record.file].timeline.count for record in data.val)
        self.validation_pixels = self.example_pixels * sum(min(MOST_CLIPS, -(-n // span)) for n in counts)

    def probe(self, model: Trainable) -> Probe:
        """Also has the first layer of image weights see motion, looks or both, whichever tells more."""
        kernel, clips = cast(VideoEncoder, model.encoder).embed.weight.data, self._clips
        if clips.emphasis:
            kernels = {clips.emphasis: kernel.clone()}
        else:
            kernels = {name: reweighted(kernel, *weights) for name, (*weights, _) in _EMPHASES.items()}
        features = self._survey(model, kernel, kernels)
        clips.emphasis = clips.emphasis or max(
            features, key=lambda name: self._skill(features[name]) + _EMPHASES[name][2]
        )
        _overwrite(kernel, kernels[clips.emphasis])
        self._surveyed_features = features[clips.emphasis]
        probe = super().probe(model)
        for tensor in model.head.parameters():
            tensor.mul_(_HEAD_CONFIDENCE)
        return probe

    def freezing(self, asked: str, model: Trainable, images: int, probe: Probe) -> Freezing:
        stages, total = stages_to_freeze(asked, model, automatic=0)
        reason = (
            f"freeze {asked}: {stages} of {total} layers are frozen, and earlier ones learn more slowly; "
            f"a linear probe scores {probe.similarity:.2f}; the model sees {self._clips.emphasis}, "
            f"and clips are {'' if probe.mirror_safe else 'not '}mirrored"
        )
        rate = _ENCODER_RATE if self._config.like_image_model else _PIXEL_ENCODER_RATE
        return Freezing(stages, rate, False, reason)

    def rate_share(self, parameter: str, freezing: Freezing) -> float:
        decay = layer_share(parameter, self._config.depth) if parameter.startswith("encoder.") else 1
        return super().rate_share(parameter, freezing) * decay

    def batch(self, images: Sequence[int], probe: Probe) -> Tensors:
        choices = (self._pieces[video] for video in ranks.own(images))
        shots = [
            Shot.at_random(pieces[int(torch.randint(len(pieces), ()))], probe.mirror_safe)
            for pieces in choices
        ]
        return self._footage.clips(shots)[0], self._labels[list(ranks.own(images))]

    def picture_of(self, record: Record) -> Frame:
        """Of a video that is damaged part-way, its good frames."""
        if (clip := self._validated.get(record.file)) is None:
            clip = next(read_clips(open(record.file, "rb"), self._viewing, threads=self._threads))
            if len(self._validated) * MOST_CLIPS * self.example_pixels < _MOST_KEPT_PIXELS:
                self._validated[record.file] = clip
        return clip

    def _survey(self, model: Trainable, kernel: Tensor, kernels: dict[str, Tensor]) -> dict[str, Tensor]:
        """The features of some training videos, with each of `kernels` in the place of `kernel`."""
        videos, seen = super()._spread_over_classes(), 0
        features: dict[str, list[Tensor]] = {name: [] for name in kernels}
        for some in videos.split(self.batch_size):
            pixels = self._whole_pixels(some.tolist(), mirrored=False).to(kernel.device)
            for name, weights in kernels.items():
                _overwrite(kernel, weights)
                features[name].append(model.encoder(pixels)[0].float())
            seen += len(some)
            if time.monotonic() > self.probe_deadline:
                break
        self._surveyed = videos[:seen]
        return {name: torch.cat(parts) for name, parts in features.items()}

    def _skill(self, features: Tensor) -> float:
        """Of a linear probe. Neighbouring files tend to share a scene, so each fold is a run of them."""
        labels, folds = self._labels[self._surveyed], torch.zeros_like(self._surveyed)
        for label in labels.unique():
            places = self._surveyed[labels == label].argsort().argsort()
            folds[labels == label] = places * _FOLDS // len(places)
        labels, folds = labels.to(features.device), folds.to(features.device)
        return fmean(skill(*held_out_recalls(features, labels, folds == fold)) for fold in range(_FOLDS))

    def _spread_over_classes(self) -> Tensor:
        return self._surveyed

    def _features(self, model: Trainable, images: Tensor, mirrored: bool) -> Tensor:
        return super()._features(model, images, mirrored) if mirrored else self._surveyed_features

    def _whole_pixels(self, images: Sequence[int], mirrored: bool) -> Tensor:
        middles = (self._pieces[video][len(self._pieces[video]) // 2] for video in images)
        return self._footage.clips([Shot(piece, mirrored=mirrored) for piece in middles])[0]


def _overwrite(weights: Tensor, new: Tensor) -> None:
    weights.copy_(new)
    torch.clear_autocast_cache()  # which holds the old ones in bf16
