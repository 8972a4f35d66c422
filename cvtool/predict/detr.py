"""Boxes from DETR, and where it looked for each."""

from weakref import WeakKeyDictionary

from cvtool.backends.hardware import Hardware
from cvtool.backends.network import Array, Network, Recipe, load_network
from cvtool.errors import UsageError
from cvtool.media.frame import Frame, Size
from cvtool.model_spec import ModelSpec
from cvtool.predict.checkpoint import find_checkpoint
from cvtool.predict.detector import LONG_SIDE, SHORT_SIDE, Detector, fitted_size, size_on_grid
from cvtool.predict.fitting import run_on_frame
from cvtool.predict.request import Request
from cvtool.records import Object, Record


class DetrDetector(Detector):
    _extra: str | None = None
    """What else the network is to give; see `Detr.stages`."""
    _held_from: int | None = None
    """The first of its outputs that only another network reads."""

    def __init__(self, spec: ModelSpec, request: Request) -> None:
        super().__init__(spec, request)
        self.is_run = bool(spec.options)
        """Otherwise it is in transformers' layout."""

    def load(self, hardware: Hardware) -> None:
        slots = range(len(self.classes)) if self.is_run else self.classes
        self.network = self._load("load_detector", hardware, slots=list(slots), extra=self._extra)
        if not self.is_run:
            self.limits = self._published_limits()

    def find(self, frame: Frame, shrink: int = 1) -> list[Object]:
        return self._look(frame, shrink)[0]

    def input_size(self, size: Size) -> Size:
        return size_on_grid(size, self.size) if self.is_run and self.size else fitted_size(size, *self.limits)

    def _look(self, frame: Frame, shrink: int = 1) -> tuple[list[Object], Array, list[Array]]:
        """The objects, the query that found each, and the network's extra outputs.

        Where stuff is reported, unwanted classes are not yet left out: they too compete for pixels.
        """
        width, height = (max(1, side // shrink) for side in self.input_size(frame.size))
        boxes, scores, places, *extras = run_on_frame(
            self.network, frame, (width, height), held_from=self._held_from
        )
        kept = self._sure(scores)
        kept = kept if self._reports_stuff else kept[(self.is_wanted & self.is_thing)[places[kept]]]
        return self._objects(boxes[kept], scores[kept], places[kept], frame.size), kept, extras

    def _load(self, loader: str, hardware: Hardware, **options: object) -> Network:
        options["blueprint"] = self.spec.blueprint if self.is_run else None
        checkpoint = find_checkpoint(self.request.model)
        return load_network(Recipe(f"cvtool.models.detr.checkpoint:{loader}", checkpoint, options), hardware)

    def _published_limits(self) -> tuple[int, int | None]:
        if self.size:
            return self.size, None
        saved = find_checkpoint(self.request.model).processor_settings()
        size = saved.get("size", SHORT_SIDE)
        if isinstance(size, int):
            return size, saved.get("max_size", LONG_SIDE)
        return size.get("shortest_edge", SHORT_SIDE), size.get("longest_edge", LONG_SIDE)


class AttentiveDetector(DetrDetector):
    _extra = "attention"

    def __init__(self, spec: ModelSpec, request: Request) -> None:
        if spec.architecture != "detr":
            raise UsageError(
                f"--attention needs a DETR, which {request.model} is not; leave it out, or change -m"
            )
        super().__init__(spec, request)
        self.attention: WeakKeyDictionary[Frame, Array] = WeakKeyDictionary()
        """For as long as a frame lives: a coarse map for each of its objects."""

    def _fill(self, record: Record, frame: Frame) -> None:
        record.objects, queries, (maps,) = self._look(frame)
        self.attention[frame] = maps[queries]
