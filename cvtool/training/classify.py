"""Training a classifier."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import cast

import torch
from msgspec import structs
from torch import Tensor, nn
from torch.nn import functional
from torchvision.transforms import InterpolationMode, v2

from cvtool.errors import CvtoolError, InputError
from cvtool.media.frame import with_short_side
from cvtool.media.image import ImageFrame
from cvtool.model_spec import ModelSpec
from cvtool.models.stages import Trainable
from cvtool.predict.classifier import ImageClassifier
from cvtool.records import Record
from cvtool.training import ranks
from cvtool.training.data import Data, Tensors, frame_of
from cvtool.training.decoded import Decoded
from cvtool.training.probe import fit_linear, held_out_recalls, skill
from cvtool.training.task import Probe, Task, stacked
from cvtool.wording import examples

# Images are kept a little larger than the network sees them, so that zoomed crops stay sharp.
_STORED_SHARE = 1.4


class Classify(Task):
    headline = "accuracy"
    predictor = ImageClassifier
    batch_size = 16
    learning_rate = 1e-3
    examples_wanted = 3000
    jitter = 0.2
    _most_probed = 512

    @staticmethod
    def design(start: ModelSpec, data: Data, size: int | None) -> ModelSpec:
        if unclear := [record.path for record in (*data.train, *data.val) if len(record.labels or ()) != 1]:
            raise CvtoolError(
                f"{start.task} needs one class per file (a folder per class); not so: {examples(unclear)}"
            )
        if len({_label(record) for record in data.train}) < 2:
            raise CvtoolError(
                f"{start.task} needs training examples of at least two classes; "
                "put the files of each in a folder named for it"
            )
        options = start.encoder_options | ({"img_size": size} if size and start.fixed_side else {})
        return structs.replace(start, encoder_options=options, size=size or start.size)

    def __init__(self, spec: ModelSpec, data: Data, threads: int) -> None:
        assert spec.size
        self.side = spec.size
        self.example_pixels = self.side**2
        self.validation_pixels = len(data.val) * self.side**2
        self._images = Decoded([*data.train, *data.val], self._decode, threads)
        self._take_labels(spec, data)
        self._whole = v2.Compose(
            [v2.Resize(int(self.side / spec.crop_share), InterpolationMode.BICUBIC), v2.CenterCrop(self.side)]
        )
        self._crop = v2.RandomResizedCrop(self.side, scale=(0.4, 1))

    def _take_labels(self, spec: ModelSpec, data: Data) -> None:
        self._labels = torch.tensor([spec.outputs.index(_label(record)) for record in data.train])
        # A class a hundred times rarer than the commonest is shown ten times as often.
        counts = Counter(self._labels.tolist())
        repeats = [round(math.sqrt(max(counts.values()) / counts[label])) for label in self._labels.tolist()]
        self.epoch = [image for image, times in enumerate(repeats) for _ in range(times)]

    def probe(self, model: Trainable) -> Probe:
        """Leaves the probe in the head: a random head's large gradients would wreck the encoder."""
        head = cast(nn.Linear, model.head)
        chosen = self._spread_over_classes()
        labels = self._labels[chosen].to(head.weight.device)
        is_held_out = torch.zeros_like(labels, dtype=torch.bool)
        is_held_out[labels.argsort(stable=True)[1::3]] = True
        features = self._features(model, chosen, mirrored=False)
        mirrored = self._features(model, chosen[is_held_out.cpu()], mirrored=True)
        recalls, mirrored_recalls = held_out_recalls(features, labels, is_held_out, mirrored)
        head.weight.data, head.bias.data = fit_linear(features, labels, head.weight.data, head.bias.data)
        # One class that a mirror turns into another rules mirrors out, and a weak probe cannot tell.
        is_safe = skill(recalls) > 0.5 and float((recalls - mirrored_recalls).max()) < 0.3
        return Probe(skill(recalls), is_safe)

    def batch(self, images: Sequence[int], probe: Probe) -> Tensors:
        return stacked(self._example(image, probe) for image in ranks.own(images))

    def _example(self, image: int, probe: Probe) -> Tensors:
        pixels = self.recoloured(self._crop(self._images[image][0]))
        if probe.mirror_safe and torch.rand(()) < 0.5:
            pixels = pixels.flip(2)
        return pixels.permute(1, 2, 0), self._labels[image]

    def loss(self, model: Trainable, *batch: Tensor) -> Tensor:
        pixels, labels = batch
        return functional.cross_entropy(model(pixels)[0].float(), labels, label_smoothing=0.05)

    def _decode(self, record: Record) -> Tensors:
        frame = frame_of(record)
        if record.frame is None and not isinstance(frame, ImageFrame):
            raise InputError("is a video, but classify trains on images; use `finetune action`")
        short = min(*frame.size, round(_STORED_SHARE * self.side))
        return (torch.from_numpy(frame.pixels(with_short_side(frame.size, short))).permute(2, 0, 1),)

    def _spread_over_classes(self) -> Tensor:
        """Training images, taking one of each class in turn."""
        shuffled, seen = torch.randperm(len(self._labels)), Counter[int]()
        turns = []
        for label in self._labels[shuffled].tolist():
            turns.append(seen[label])
            seen[label] += 1
        return shuffled[torch.tensor(turns).argsort(stable=True)[: max(self._most_probed, 3 * len(seen))]]

    def _features(self, model: Trainable, images: Tensor, mirrored: bool) -> Tensor:
        head = cast(nn.Linear, model.head)
        features = [head.weight.new_zeros(0, head.in_features)]
        for start in range(0, len(images), 8):
            pixels = self._whole_pixels(images[start : start + 8].tolist(), mirrored)
            features.append(model.encoder(pixels.to(features[0].device))[0].float())
        return torch.cat(features)

    def _whole_pixels(self, images: Sequence[int], mirrored: bool) -> Tensor:
        pixels = torch.stack([self._whole(self._images[image][0]).permute(1, 2, 0) for image in images])
        return pixels.flip(2) if mirrored else pixels


def _label(record: Record) -> str:
    assert record.labels
    return record.labels[0].label
