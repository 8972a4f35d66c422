"""What a task supplies to the training loop."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar, Protocol

import torch
from msgspec import Struct
from torch import Tensor, nn
from torchvision.transforms import v2

from cvtool.backends.hardware import Hardware
from cvtool.errors import UsageError
from cvtool.media.frame import Frame
from cvtool.model_spec import ModelSpec
from cvtool.models.stages import Trainable
from cvtool.predict.checkpoint import Checkpoint
from cvtool.predict.trained import TrainedPredictor
from cvtool.records import ClassTable, Record
from cvtool.training.data import Data, Limit, Tensors, frame_of, read_data
from cvtool.training.freezing import Freezing, choose_freezing, set_training_mode
from cvtool.training.jitter import jittered
from cvtool.training.settings import Settings
from cvtool.training.start import Start, with_new_head
from cvtool.training.validation import Scorer, Validation


class Probe(Struct):
    """What a linear classifier on the frozen encoder's features shows."""

    similarity: float
    """Its mean accuracy per class on unseen examples, from 0 for chance to 1."""
    mirror_safe: bool = True
    """Whether a mirrored example keeps its class."""


class Origin(Protocol):
    """The weights that training starts from."""

    @property
    def checkpoint(self) -> Checkpoint: ...

    @property
    def spec(self) -> ModelSpec: ...

    def model(self, spec: ModelSpec) -> Trainable: ...


class Task(ABC):
    headline: str
    """The score that picks the best weights."""
    noise = 0.0
    """Later weights replace the best unless they score less by more than this."""
    predictor: type[TrainedPredictor]
    scoring_threshold: float | None = None
    """For the predictor in validation. At 0, the run's own threshold is found from the scores."""
    epochs_per_validation = 1
    closing_seconds = 2.5
    """For saving, the report and leaving."""
    batch_size: ClassVar[int]
    learning_rate: ClassVar[float]
    head_rate: ClassVar[float] = 1
    """The head learns at this multiple of the learning rate."""
    weight_decay: ClassVar[float] = 0.02
    betas: ClassVar[tuple[float, float]] = (0.9, 0.99)
    largest_gradient: ClassVar[float] = 5.0
    examples_wanted: int
    """A run of the default length sees at least this many."""
    most_lengths = 5
    """A run bounded by time alone stops at this many times the default length: more would only overfit."""
    examples_name = "examples"
    jitter: ClassVar[float] = 0
    """How much brightness, contrast and saturation vary. The pixels then come first in a batch."""
    takes_totals: ClassVar[bool] = False
    """Whether the loss calls `parts.total`."""
    is_replayable: ClassVar[bool] = False
    """Whether, on a GPU, the kernels that the loss launches follow from the batch's shapes alone."""
    repeated_layers: ClassVar[tuple[type[nn.Module], ...]] = ()
    """What a long run on a GPU compiles."""
    usual_start: ClassVar[str | None] = None
    """The model to start from, if not a pretrained encoder."""
    _jitters_on_device = False

    epoch: list[int]
    """An epoch's examples, as indices of training images."""
    example_pixels: float
    """How many the network sees in one training example."""
    validation_pixels: float
    """How many the network sees in one validation."""
    probe_deadline = math.inf
    """When a slow probe should make do with what it has seen, on `time.monotonic`'s clock."""

    @abstractmethod
    def __init__(self, spec: ModelSpec, data: Data, threads: int) -> None:
        """Checks and decodes the data."""

    @staticmethod
    def read(path: str, settings: Settings, threads: int, limit: Limit) -> Data:
        """Like `start`, it is asked of the task's default trainer, before the architecture is known."""
        return read_data(path, settings)

    @staticmethod
    def start(settings: Settings, classes: ClassTable) -> Origin:
        return Start.of(settings, classes)

    @staticmethod
    def inherit(new: ModelSpec, old: ModelSpec, settings: Settings) -> ModelSpec:
        """`new`, with what else it takes from the model that it starts from, or from the options."""
        for option in ("rule", "steps"):
            if getattr(settings, option):
                raise UsageError(f"--{option} applies only to `finetune instances -m colorrl`")
        return new

    @staticmethod
    def refitted(checkpoint: Checkpoint, spec: ModelSpec) -> Trainable:
        """The model of `spec`, with all of the checkpoint's weights that suit it."""
        return with_new_head(checkpoint, spec)

    @staticmethod
    @abstractmethod
    def design(start: ModelSpec, data: Data, size: int | None) -> ModelSpec:
        """The model to train on `data`. `start` has its architecture and encoder."""

    def probe(self, model: Trainable) -> Probe:
        """Runs before training, and may give the head a better start."""
        return Probe(0)

    def freezing(self, asked: str, model: Trainable, images: int, probe: Probe) -> Freezing:
        return choose_freezing(asked, model, images, probe.similarity)

    def prepare(self, model: Trainable, freezing: Freezing) -> None:
        """Before the first batch, and after each validation."""
        set_training_mode(model, freezing)
        self._jitters_on_device = bool(self.jitter) and not next(model.parameters()).is_cpu

    def validation(self, model: Trainable, spec: ModelSpec, data: Data, hardware: Hardware) -> Scorer:
        return Validation(self, model, spec, data.val, hardware)

    def truth_of(self, record: Record) -> Record:
        """What of a validation record the model is scored on."""
        return record

    def picture_of(self, record: Record) -> Frame:
        """What the predictor is shown of a validation record."""
        return frame_of(record)

    def rate_share(self, parameter: str, freezing: Freezing) -> float:
        """The parameter of that name learns at this multiple of the learning rate."""
        return {"encoder": freezing.encoder_rate, "head": self.head_rate}.get(parameter.partition(".")[0], 1)

    @abstractmethod
    def batch(self, images: Sequence[int], probe: Probe) -> Tensors:
        """Augmented with torch's global generator. Each tensor has a row for each of `ranks.own(images)`."""

    def recoloured(self, pixels: Tensor) -> Tensor:
        """A (3, H, W) picture with its colours varied, unless that is left to `on_device`."""
        varied: Tensor = pixels if self._jitters_on_device else v2.ColorJitter(*[self.jitter] * 3)(pixels)
        return varied

    def on_device(self, batch: Tensors) -> Tensors:
        """Finishes a rank's batch once it is uploaded, and before it is split into passes."""
        return (jittered(batch[0], self.jitter), *batch[1:]) if self._jitters_on_device else batch

    @abstractmethod
    def loss(self, model: Trainable, *batch: Tensor) -> Tensor:
        """The mean over some or all rows of a batch, in fp32. Called under mixed precision.

        It must not wait for the device. See `models.parts` for what is not a mean, and for random numbers.
        """


def stacked(examples: Iterable[Tensors]) -> Tensors:
    return tuple(torch.stack(parts) for parts in zip(*examples, strict=True))
