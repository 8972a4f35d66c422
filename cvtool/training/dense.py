"""What the tasks that label every pixel share: random crops, a class-balanced loss and the probe."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torchvision.transforms import InterpolationMode, v2

from cvtool.errors import CvtoolError
from cvtool.media.frame import with_short_side
from cvtool.model_spec import ModelSpec
from cvtool.models.dense import DenseNetwork
from cvtool.models.parts import total
from cvtool.models.stages import Trainable
from cvtool.predict.upsampling import nearest_resized
from cvtool.records import Record
from cvtool.training import ranks
from cvtool.training.data import Data, Tensors, frame_of
from cvtool.training.decoded import Decoded
from cvtool.training.freezing import Freezing
from cvtool.training.probe import held_out_recalls, skill
from cvtool.training.task import Probe, Task, stacked

VOID = -1
_RARE_LOGIT = -3.0
_ZOOM = 1.45
_PROBED_CROPS, _PROBED_CELLS = 32, 4000


class DenseTask(Task):
    batch_size = 8
    learning_rate = 3e-3
    # The head reads a few normalised features, so only large weights of its own can make it confident.
    head_rate = 3
    examples_wanted = 10_000
    largest_crop = 224
    jitter = 0.25
    takes_totals = True

    def __init__(self, spec: ModelSpec, data: Data, threads: int) -> None:
        self.spec = spec
        self._decoded = Decoded([*data.train, *data.val], self._decode, threads)
        sizes = np.array([self._seen_size(record) for record in (*data.train, *data.val)])
        areas = sizes.prod(1)
        self.validation_pixels = float(areas[len(data.train) :].sum())
        # Smaller than the usual image, to leave room for moving and zooming out.
        self.side = spec.fixed_side or int(
            np.clip(0.8 * np.median(sizes.min(1)) // 32 * 32, 64, self.largest_crop)
        )
        self.example_pixels = self.side**2

        shares = self._survey(data.train)
        self._rarity = torch.tensor(shares.mean(0).clip(1e-4) ** -0.5, dtype=torch.float32)
        # Images are cropped in proportion to their area, and more often if they hold a class that few do.
        boost = np.sqrt(0.1 / (shares > 0).mean(0).clip(1e-9)).clip(1)
        crops = (areas[: len(data.train)] / self.side**2).clip(1) * (boost * (shares > 0)).max(1).clip(1)
        self.epoch = np.repeat(np.arange(len(data.train)), crops.round().astype(int)).tolist()

    @abstractmethod
    def paint(self, record: Record) -> list[NDArray[np.integer]]:
        """The targets at the image's size. The first has each pixel's class output, or VOID."""

    def prepare(self, model: Trainable, freezing: Freezing) -> None:
        super().prepare(model, freezing)
        self._class_weights = self._rarity.sqrt().to(next(model.parameters()).device)

    def batch(self, images: Sequence[int], probe: Probe) -> Tensors:
        return stacked(map(self.example, ranks.own(images)))

    def example(self, image: int) -> Tensors:
        """(side, side, 3) uint8 pixels, then the targets."""
        pixels, *targets = self._decoded[image]
        window = round(self.side * _ZOOM ** float(torch.empty(()).uniform_(-1, 1)))
        window = min(window, max(self.side, min(pixels.shape[1:])))
        top, left = self._place(targets[0], window)
        crop = v2.functional.crop(pixels, top, left, window, window)
        crops = [self.recoloured(v2.functional.resize(crop, [self.side] * 2))]
        for target in targets:
            part = target[top : top + window, left : left + window].int()
            part = functional.pad(part, (0, window - part.shape[1], 0, window - part.shape[0]), value=VOID)
            crops.append(v2.functional.resize(part[None], [self.side] * 2, InterpolationMode.NEAREST_EXACT))
        mirror, upside_down, transposed = (torch.rand(3) < 0.5).tolist()
        flips = [2] * (mirror and self._can_mirror) + [1] * (upside_down and self._can_turn)
        crops = [crop.flip(flips).mT if transposed and self._can_turn else crop.flip(flips) for crop in crops]
        return crops[0].permute(1, 2, 0), *(crop[0] for crop in crops[1:])

    def class_loss(self, logits: Tensor, classes: Tensor) -> Tensor:
        """Cross-entropy that favours rare classes, plus Dice, to which all classes present matter alike.

        `logits` may leave out the background, and `classes` then count without it.
        """
        classes, outputs = classes.reshape(-1, 1), torch.arange(logits.shape[1], device=logits.device)
        truth = (classes == outputs).float()
        log_chances = logits.permute(0, 2, 3, 1).flatten(0, 2).log_softmax(1)
        weights = self._class_weights[-len(outputs) :]
        counts, log_likelihoods = total(torch.stack([truth.sum(0), (log_chances * truth).sum(0)])).unbind()
        entropy = -(log_likelihoods * weights).sum() / (counts * weights).sum().clamp(min=1)
        dice, present = dice_loss(log_chances.exp() * (classes != VOID), truth), counts > 0
        return entropy + (dice * present).sum() / present.sum().clamp(min=1)

    def probe(self, model: Trainable) -> Probe:
        """Classifies cells of the encoder's last map, holding out a third of the crops."""
        assert isinstance(model, DenseNetwork)
        device = model.head.weight.device
        self.start_head(model)
        images = torch.tensor(self.epoch)[torch.randint(len(self.epoch), (_PROBED_CROPS,))].sort().values
        pixels, classes = (part.to(device) for part in stacked(map(self.example, images.tolist()))[:2])
        maps = torch.cat([model.encoder(model.normalize(few))[-1].float() for few in pixels.split(8)])
        labels = (
            functional.interpolate(classes[:, None].float(), maps.shape[2:], mode="nearest-exact")
            .long()
            .flatten()
        )
        cells = torch.randperm(len(labels), device=device)
        cells = cells[labels[cells] != VOID][:_PROBED_CELLS]
        if not len(cells):
            return Probe(0)
        features = maps.permute(0, 2, 3, 1).flatten(0, 2)[cells]
        return Probe(skill(*held_out_recalls(features, labels[cells], cells >= 2 * len(labels) // 3)))

    def start_head(self, model: Trainable) -> None:
        """New outputs start at their frequency, which spares the first steps from learning it."""
        priors = torch.full((len(self.spec.outputs), 1), _RARE_LOGIT)
        priors[: len(self._rarity), 0] = -2 * self._rarity.log()
        bias = model.head.get_parameter("bias").view(len(priors), -1)
        bias += (bias == 0) * priors.to(bias.device)

    def _seen_size(self, record: Record) -> tuple[int, int]:
        assert record.width and record.height
        size = record.width, record.height
        return with_short_side(size, self.spec.size) if self.spec.size else size

    def _decode(self, record: Record) -> Tensors:
        frame, size = frame_of(record), self._seen_size(record)
        pixels = torch.from_numpy(frame.pixels(size)).permute(2, 0, 1)
        return pixels, *(torch.from_numpy(nearest_resized(target, size)) for target in self.paint(record))

    def _survey(self, records: Sequence[Record]) -> NDArray[np.float64]:
        """Each image's share of each class. Also settles which flips leave the labels true."""
        outputs = len(self.spec.classes) + self.spec.background
        quarters = np.zeros((2, 2, outputs))
        shares = np.zeros((len(records), outputs))
        for image in range(len(records)):
            classes = self._decoded[image][1].numpy()
            for row, half in enumerate(np.array_split(classes, 2)):
                for column, quarter in enumerate(np.array_split(half, 2, axis=1)):
                    counts = np.bincount(quarter.ravel() - VOID, minlength=outputs + 1)[1:] / classes.size
                    quarters[row, column] += counts
                    shares[image] += counts
        if not shares[:, self.spec.background :].any():
            raise CvtoolError(
                "no training image has a mask of a single object or class; "
                "see what was read with `cvtool convert DATA --to table`"
            )
        totals = quarters.sum((0, 1)).clip(1e-9)
        left_lean, top_lean = (abs(np.subtract(*quarters.sum(axis))) / totals for axis in (0, 1))
        # A class that keeps to one side, such as "left lung", must stay there. And a scene has a top and
        # a bottom, which a slide under a microscope, or a field from above, has not.
        is_common = (shares > 0).sum(0) >= min(5, len(records))
        self._can_mirror = bool((left_lean[is_common] < 0.8).all())
        self._can_turn = self._can_mirror and bool((top_lean[is_common] < 0.25).all())
        return shares

    def _place(self, classes: Tensor, window: int) -> list[int]:
        """A window's top and left. One in three is centred on a class, the rarer the likelier."""
        shape = torch.tensor(classes.shape)
        # Centres are drawn over the whole image, so that its edges are seen as often as its middle.
        centre = torch.rand(2) * shape
        if torch.rand(()) < 1 / 3:
            points = (torch.rand(1000, 2) * shape).long().minimum(shape - 1)
            found = classes[points[:, 0], points[:, 1]].long()
            chances = self._rarity[found] ** 2 * (found != VOID) + 1e-9
            centre = points[chances.multinomial(1)[0]]
        return (centre - window // 2).minimum(shape - window).clamp(min=0).long().tolist()


def dice_loss(chances: Tensor, truth: Tensor) -> Tensor:
    """For each column of (pixels, outputs) tensors."""
    shared, both = total(torch.stack([(chances * truth).sum(0), chances.sum(0) + truth.sum(0)])).unbind()
    return 1 - (2 * shared + 1) / (both + 1)
