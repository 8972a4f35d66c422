"""What a task supplies to the training loop."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar

import torch
from msgspec import Struct
from torch import Tensor

from cvtool.media.frame import Frame
from cvtool.model_spec import ModelSpec
from cvtool.models.stages import Trainable
from cvtool.predict.trained import TrainedPredictor
from cvtool.records import Record
from cvtool.training.data import Data, Tensors, frame_of
from cvtool.training.freezing import Freezing, choose_freezing, set_training_mode
from cvtool.training.schedule import MOST_LENGTHS


class Probe(Struct):
    """What a linear classifier on the frozen encoder's features shows."""

    similarity: float
    """Its mean accuracy per class on unseen examples, from 0 for chance to 1."""
    mirror_safe: bool = True
    """Whether a mirrored example keeps its class."""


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
    most_lengths = MOST_LENGTHS
    """A run bounded by time alone stops at this many times the default length."""
    examples_name = "examples"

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
    @abstractmethod
    def design(start: ModelSpec, data: Data, size: int | None) -> ModelSpec:
        """The model to train on `data`. `start` has its architecture and encoder."""

    @abstractmethod
    def probe(self, model: Trainable) -> Probe:
        """Runs before training, and may give the head a better start."""

    def freezing(self, asked: str, model: Trainable, images: int, probe: Probe) -> Freezing:
        return choose_freezing(asked, model, images, probe.similarity)

    def prepare(self, model: Trainable, freezing: Freezing) -> None:
        """Before the first batch, and after each validation."""
        set_training_mode(model, freezing)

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
        """Augmented with torch's global generator. Each tensor has a row per image."""

    @abstractmethod
    def loss(self, model: Trainable, *batch: Tensor) -> Tensor:
        """The mean over some or all rows of a batch, in fp32. Called under mixed precision."""


def stacked(examples: Iterable[Tensors]) -> Tensors:
    return tuple(torch.stack(parts) for parts in zip(*examples, strict=True))
