"""What a task supplies to the training loop."""

from abc import ABC, abstractmethod
from typing import ClassVar

from msgspec import Struct
from torch import Tensor

from cvtool.model_spec import ModelSpec
from cvtool.models.trainable import Trainable
from cvtool.predict.trained import TrainedPredictor
from cvtool.training.data import Data, Tensors


class Probe(Struct):
    """What a linear classifier on the frozen encoder's features shows."""

    similarity: float
    """Its mean accuracy per class on unseen examples, from 0 for chance to 1."""
    mirror_safe: bool = True
    """Whether a mirrored example keeps its class."""


class Task(ABC):
    headline: ClassVar[str]
    """The score that picks the best weights."""
    predictor: ClassVar[type[TrainedPredictor]]
    batch_size: ClassVar[int]
    learning_rate: ClassVar[float]
    head_rate: ClassVar[float] = 1
    """The head learns at this multiple of the learning rate."""
    examples_wanted: ClassVar[int]
    """A run of the default length sees at least this many."""

    epoch: list[int]
    """An epoch's examples, as indices of training images."""
    side: int
    """Of a training example, in pixels."""
    validation_pixels: float
    """How many the network sees in one validation."""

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

    @abstractmethod
    def example(self, image: int, probe: Probe) -> Tensors:
        """Augmented with torch's global generator: (side, side, 3) uint8 pixels, then the targets."""

    @abstractmethod
    def loss(self, logits: Tensor, *targets: Tensor) -> Tensor:
        """For a batch, in fp32."""
