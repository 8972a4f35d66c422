"""The base of predictors for the networks that `finetune` trains."""

from abc import ABC, abstractmethod

from cvtool.backends.hardware import Hardware
from cvtool.backends.network import Network, Recipe, load_network
from cvtool.errors import UsageError
from cvtool.media.frame import Frame
from cvtool.model_spec import ModelSpec
from cvtool.predict.checkpoint import find_checkpoint
from cvtool.predict.classes import choose_labels
from cvtool.predict.request import Request
from cvtool.records import Record


class TrainedPredictor(ABC):
    """Training sets `network` itself instead of calling `load`, and so scores what users will run."""

    network: Network
    loader = "cvtool.models.trainable:load_network"

    def __init__(self, spec: ModelSpec, request: Request) -> None:
        self.spec = spec
        self.request = request
        self.classes = spec.classes
        self.size = request.size or spec.size
        self._labels = choose_labels(request.labels or spec.classes.values(), spec.classes.values())
        if spec.task in ("classify", "detect") and spec.fixed_side not in (None, self.size):
            raise UsageError(f"{request.model} takes only --size {spec.fixed_side}")

    @property
    def side(self) -> int | None:
        """Of the square that the network takes, if it takes no other shape."""
        return None

    def load(self, hardware: Hardware) -> None:
        checkpoint = find_checkpoint(self.request.model)
        recipe = Recipe(self.loader, checkpoint, self._loader_options(), is_small=True)
        self.network = load_network(recipe, hardware)

    def predict(self, record: Record, frame: Frame) -> None:
        record.model, record.names = self.request.model, self.request.names
        record.threshold = self.request.threshold
        self._fill(record, frame)

    @abstractmethod
    def _fill(self, record: Record, frame: Frame) -> None: ...

    def _loader_options(self) -> dict[str, object]:
        return self.spec.blueprint | {"side": self.side}

    def _wanted(self, label: str, score: float = 1) -> bool:
        return label in self._labels and score >= (self.request.threshold or 0)
