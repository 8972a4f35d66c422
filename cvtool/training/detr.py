"""Training DETR for boxes, and its panoptic head for masks."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

import torch
from msgspec import structs
from torch import Tensor

from cvtool.model_spec import ModelSpec
from cvtool.models.boxes import overlaps
from cvtool.models.detr.network import Detr
from cvtool.models.detr.transformer import DecoderLayer, EncoderLayer
from cvtool.models.stages import Trainable
from cvtool.predict.catalogue import DEFAULT_DETECTOR
from cvtool.predict.detr import DetrDetector
from cvtool.predict.detr_masks import DetrInstances, DetrScenes
from cvtool.training.data import Data, Tensors
from cvtool.training.detector_starts import refitted_detr
from cvtool.training.detr_pass import DetrBatch, Pass
from cvtool.training.detr_views import Views, objects_of
from cvtool.training.freezing import MUCH_DATA, Freezing, stages_to_freeze, told
from cvtool.training.objects import QueryTask, queries_needed, targets_of, with_classes_of, working_side
from cvtool.training.scenes import Scene
from cvtool.training.task import Probe
from cvtool.wording import plain_name

_PREDICTORS = {"detect": DetrDetector, "instances": DetrInstances, "panoptic": DetrScenes}
_PROBED_IMAGES = 12
# Shares of the objects that the start finds.
_FAMILIAR, _MASTERED = 0.5, 0.7
_HEAVIEST_CLASS = 5
# As a multiple of the learning rate: for the queries, the class head and a new mask head.
_FAST = 10


class DetrTask(QueryTask):
    is_replayable = True
    usual_start = DEFAULT_DETECTOR
    refitted = staticmethod(refitted_detr)
    repeated_layers = (EncoderLayer, DecoderLayer)

    def __init__(self, spec: ModelSpec, data: Data, threads: int) -> None:
        super().__init__(spec, data, threads)
        self.predictor = _PREDICTORS[spec.task]
        self.scoring_threshold = None if spec.task == "panoptic" else 0
        found = Counter(each.label for record in data.train for each in targets_of(record, spec.task))
        counts = torch.tensor([found[name] for name in spec.classes.values()])
        weights = (counts.max() / counts).sqrt().clamp(max=_HEAVIEST_CLASS)
        self._class_weights = weights * counts.sum() / (weights * counts).sum()
        # The queries' attention to each other takes as much memory as so many pixels do.
        self._crowd_pixels = spec.options["queries"] ** 2 / 8
        self.example_pixels += self._crowd_pixels
        self.validation_pixels += self._crowd_pixels * len(data.val)
        if spec.task != "detect":  # validation has no kept features, and draws many more masks
            self.validation_pixels *= 10 if spec.task == "instances" else 3
        self._views = Views(self)
        self._keeps_detector = False

    @staticmethod
    def design(start: ModelSpec, data: Data, size: int | None) -> ModelSpec:
        queries = max(start.options["queries"], queries_needed(data, start.task))
        masks = start.task != "detect"
        # A head that has learnt without seeing boxes stays as it is.
        guided = masks and (start.options["guided"] or not start.options["masks"])
        sizes = {"queries": queries, "looks_closer": True, "masks": masks, "guided": guided}
        spec = with_classes_of(start, data)
        # Without the classes that it knew besides, a model for cats would call dogs cats.
        known, wanted = ([plain_name(name) for name in each.classes.values()] for each in (start, spec))
        others = start.options["other_classes"] + sum(name not in wanted for name in known)
        sizes["other_classes"] = others if set(wanted) <= set(known) else 0
        size = size or working_side(data, object_side=40, least=256, usual=480, most=800)
        return structs.replace(spec, options=start.options | sizes, size=size)

    def probe(self, model: Trainable) -> Probe:
        """The similarity is the share of the objects that the model already finds."""
        assert isinstance(model, Detr)
        if model.has_grown:
            return Probe(0)
        shuffled = map(self.scene, torch.randperm(len(self.epoch)).tolist())
        scenes = (scene for scene in shuffled if len(scene.labels))
        found = [_share_found(model, scene) for scene in islice(scenes, _PROBED_IMAGES)]
        return Probe(sum(found) / max(1, len(found)))

    def freezing(self, asked: str, model: Trainable, images: int, probe: Probe) -> Freezing:
        much, familiar = images >= MUCH_DATA, probe.similarity >= _FAMILIAR
        stages, total = stages_to_freeze(asked, model, 1 if much else None)
        rest_rate = 0.1 if familiar and not much else 1
        if probe.similarity >= _MASTERED and not much and asked == "auto" and self.spec.task != "detect":
            rest_rate, plan = 0, "only the mask head is trained"
        else:
            plan = f"the transformer is trained at {'the full' if rest_rate == 1 else 'a low'} rate"
        known = (
            f"finds {probe.similarity:.0%} of their objects" if probe.similarity else "has yet to learn them"
        )
        reason = told(asked, images, f"the model {known}, so {plan}", stages, total)
        return Freezing(stages, 0.1 * rest_rate, True, reason, rest_rate)

    def prepare(self, model: Trainable, freezing: Freezing) -> None:
        assert isinstance(model, Detr)
        super().prepare(model, freezing)
        self._keeps_detector = not freezing.rest_rate
        self._class_weights = self._class_weights.to(model.head.classes.weight.device)
        for part in (model.transformer, model.head, model.get_submodule("closer_look")):
            part.requires_grad_(not self._keeps_detector)
        if self._keeps_detector:
            # The mask head alone has soon learnt all that the images can teach it.
            self.examples_wanted, self.most_lengths = 1000, 3
        is_frozen = not any(parameter.requires_grad for parameter in model.encoder.parameters())
        if is_frozen and model.head.classes.weight.is_cpu and not self._views.per_image:
            self._views.keep_features_of(model.encoder)
            if self._views.per_image and self.spec.task == "detect":
                # Without its backbone, an example costs what one of a quarter of the pixels would.
                self.example_pixels -= 0.75 * (self.example_pixels - self._crowd_pixels)

    def rate_share(self, parameter: str, freezing: Freezing) -> float:
        if parameter.startswith("mask_head."):
            return _FAST if self.spec.options["guided"] else 0.5
        if parameter.startswith("closer_look."):
            return _FAST / 2
        if parameter.startswith("encoder."):
            return freezing.encoder_rate
        is_fast = parameter.startswith(("transformer.queries", "head.classes."))
        return freezing.rest_rate * (_FAST if is_fast else 1)

    def batch(self, images: Sequence[int], probe: Probe) -> Tensors:
        return tuple(self._views.batch(images))

    def on_device(self, batch: Tensors) -> Tensors:
        return DetrBatch(*super().on_device(batch)).completed(self.spec.options["queries"])

    def loss(self, model: Trainable, *batch: Tensor) -> Tensor:
        assert isinstance(model, Detr)
        named, views = DetrBatch(*batch), self._views
        done = Pass(model, named, views.features(model.encoder, named), is_mixed=bool(views.per_image))
        if self._keeps_detector:
            return done.mask_loss()
        return done.box_loss(self._class_weights) + (done.mask_loss() if model.mask_head else 0)


def _share_found(detr: Detr, scene: Scene) -> float:
    device = detr.head.classes.weight.device
    labels, true = (each.to(device) for each in objects_of([scene]))
    logits, boxes = (each.float() for each in detr(scene.pixels.permute(1, 2, 0)[None].to(device)))
    is_placed = overlaps(boxes[0], true[0, :, None])[0] > 0.5
    return float((is_placed & (logits[0].argmax(1) == labels[0, :, None])).any(1).float().mean())
