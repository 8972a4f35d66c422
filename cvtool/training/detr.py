"""Training DETR for boxes, and its panoptic head for masks."""

import math
from collections.abc import Sequence

import torch
from msgspec import structs
from torch import Tensor
from torch.nn import functional

from cvtool.model_spec import ModelSpec
from cvtool.models.boxes import ABSENT, overlaps
from cvtool.models.detr.closer_look import CloserLook
from cvtool.models.detr.loss import mask_losses, set_loss
from cvtool.models.detr.masks import box_profiles
from cvtool.models.detr.matching import match
from cvtool.models.detr.network import Detr
from cvtool.models.detr.transformer import Decoding
from cvtool.models.stages import Trainable
from cvtool.predict.detector import GRID
from cvtool.predict.detr import DetrDetector
from cvtool.predict.detr_masks import DetrInstances, DetrScenes
from cvtool.training.data import Data, Tensors
from cvtool.training.freezing import MUCH_DATA, Freezing, stages_to_freeze, told
from cvtool.training.objects import ObjectTask, targets_of, with_classes_of, working_side
from cvtool.training.scenes import Scene, padded_objects, padded_pictures
from cvtool.training.task import Probe
from cvtool.training.views import FeatureCache, views_per_image

_SPARE_QUERIES = 1.25
_PROBED_IMAGES = 12
_FAMILIAR = 0.5
_MASKS_PER_IMAGE = 12
_PRACTICE_BOXES = 64
_MASK_WEIGHT = 1.0
_LARGEST_SHIFT = 0.3
_HEAVIEST_CLASS = 5
# As a multiple of the learning rate: for the queries, the class head and a new mask head.
_FAST = 10


class DetrTask(ObjectTask):
    batch_size = 4
    learning_rate = 2e-4
    weight_decay = 1e-4
    largest_gradient = 0.1
    examples_wanted = 4000

    def __init__(self, spec: ModelSpec, data: Data, threads: int) -> None:
        super().__init__(spec, data, threads)
        self.predictor = {"detect": DetrDetector, "instances": DetrInstances, "panoptic": DetrScenes}[
            spec.task
        ]
        self.scoring_threshold = None if spec.task == "panoptic" else 0
        self._features = FeatureCache(all_stages=spec.task != "detect")
        counts = torch.cat([self.scene(image).labels for image in self.epoch]).bincount(
            minlength=len(spec.classes)
        )
        weights = (counts.max() / counts).sqrt().clamp(max=_HEAVIEST_CLASS)
        self._class_weights = weights * counts.sum() / (weights * counts).sum()
        self._views = 0
        self._keeps_detector = False

    @staticmethod
    def design(start: ModelSpec, data: Data, size: int | None) -> ModelSpec:
        most = max(len(targets_of(record, start.task)) for record in (*data.train, *data.val))
        queries = max(start.options["queries"], math.ceil(most * _SPARE_QUERIES))
        masks = start.task != "detect"
        # A head that has learnt without seeing boxes stays as it is.
        guided = masks and (start.options["guided"] or not start.options["masks"])
        return structs.replace(
            with_classes_of(start, data),
            options=start.options
            | {"queries": queries, "looks_closer": True, "masks": masks, "guided": guided},
            size=size or working_side(data, object_side=40, least=256, usual=480, most=800),
        )

    def probe(self, model: Trainable) -> Probe:
        """The similarity is the share of the objects that the model already finds."""
        assert isinstance(model, Detr)
        if model.has_new_classes:
            return Probe(0)
        device, found = model.head.classes.weight.device, []
        scenes = (self.scene(image) for image in torch.randperm(len(self.epoch)).tolist())
        for _, scene in zip(
            range(_PROBED_IMAGES), (each for each in scenes if len(each.labels)), strict=False
        ):
            labels, true = (each.to(device) for each in _objects_of([scene]))
            logits, boxes = (each.float() for each in model(scene.pixels.permute(1, 2, 0)[None].to(device)))
            queries = match(logits[None], boxes[None], labels, true)[0, 0]
            is_right = (logits[0, queries].argmax(1) == labels[0]) & (
                overlaps(boxes[0, queries], true[0])[0] > 0.5
            )
            found.append(float(is_right.float().mean()))
        return Probe(sum(found) / max(1, len(found)))

    def freezing(self, asked: str, model: Trainable, images: int, probe: Probe) -> Freezing:
        much, familiar = images >= MUCH_DATA, probe.similarity >= _FAMILIAR
        stages, total = stages_to_freeze(asked, model, 1 if much else None)
        rest_rate = 0.1 if familiar and not much else 1
        if familiar and not much and asked == "auto" and self.spec.task != "detect":
            rest_rate, plan = 0, "only the mask head is trained"
        else:
            plan = f"the transformer is trained at {'the full' if rest_rate == 1 else 'a low'} rate"
        known = f"finds {probe.similarity:.0%} of their objects" if probe.similarity else "does not know them"
        reason = told(asked, images, f"the model {known}, so {plan}", stages, total)
        return Freezing(stages, 0.1 * rest_rate, True, reason, rest_rate)

    def prepare(self, model: Trainable, freezing: Freezing) -> None:
        assert isinstance(model, Detr)
        super().prepare(model, freezing)
        self._keeps_detector = not freezing.rest_rate
        for part in (model.transformer, model.head, model.get_submodule("closer_look")):
            part.requires_grad_(not self._keeps_detector)
        if self._keeps_detector:
            self.examples_wanted = 1000
        is_frozen = not any(parameter.requires_grad for parameter in model.encoder.parameters())
        if is_frozen and model.head.classes.weight.is_cpu and not self._views:
            self._views = views_per_image(self.sizes, self._features.bytes_per_pixel(model.encoder))
            self.example_pixels /= 4 if self._views and self.spec.task == "detect" else 1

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
        """Pixels; each view's key and size; its shift; labels and boxes after that; the objects per
        image of the whole batch; and ids."""
        if self._views:
            keys = [image * self._views + int(torch.randint(self._views, ())) for image in images]
            views = [self._view(key) for key in keys]
        else:
            keys, views = [FeatureCache.NO_KEY] * len(images), self.fresh_scenes(images)
        # Moving kept features about costs nothing, and keeps the queries from learning each view by heart.
        reach = _LARGEST_SHIFT if self._views and self.spec.task == "detect" else 0
        sizes = torch.tensor([view.size for view in views])
        shifts = (sizes / GRID * torch.rand(2) * reach).round().long() * GRID
        shifts *= torch.randint(2, shifts.shape) * 2 - 1
        scenes = [
            view.cropped(-x, -y, *view.size) for view, (x, y) in zip(views, shifts.tolist(), strict=True)
        ]
        labels, boxes = _objects_of(scenes)
        objects = torch.full((len(images),), float((labels != ABSENT).sum()) / len(images))
        pixels = padded_pictures([view.pixels.permute(1, 2, 0) for view in views])
        ids = [scene.ids[::2, ::2] for scene in scenes if scene.ids is not None]
        named = torch.column_stack([torch.tensor(keys), sizes])
        return pixels, named, shifts, labels, boxes, objects, *([padded_pictures(ids)] if ids else [])

    def loss(self, model: Trainable, *batch: Tensor) -> Tensor:
        assert isinstance(model, Detr)
        pixels, views, shifts, labels, true, objects, *ids = batch
        maps = self._features.maps(model.encoder, pixels, views.tolist())
        decoding = model.transformer.of_mixed_sizes(
            [each[-1] for each in maps], (shifts // model.encoder.stride).tolist()
        )
        assert model.closer_look
        finer = [model.closer_look.features([each[None] for each in own]).float() for own in maps]
        with torch.autocast(pixels.device.type, enabled=False):
            layers = decoding.objects[-1:] if self._keeps_detector else decoding.objects
            logits, boxes = model.head(torch.stack(layers).float())
            logits, boxes = _with_closer_look(model.closer_look, finer, shifts / views[:, 1:], logits, boxes)
            queries = match(logits, boxes, labels, true)
            loss = set_loss(
                logits, boxes, labels, true, queries, objects.sum(), self._class_weights.to(logits.device)
            ).sum()
            for own, these, wanted, shift in zip(finer, labels, true, shifts / views[:, 1:], strict=True):
                chances = self._class_weights.to(these.device)[these] ** 2 * (these != ABSENT)
                if chances.any() and not self._keeps_detector:
                    chosen = wanted[chances.multinomial(_PRACTICE_BOXES, True)] - functional.pad(
                        shift, (0, 2)
                    )
                    loss = loss + model.closer_look.practice_loss(own, chosen[None]) / len(labels)
        if not ids:
            return loss
        # Without any object there is nothing to learn, but the loss must still have a gradient.
        masks = 0 * model.get_parameter("mask_head.output.bias").sum()
        for image, count in enumerate((labels != ABSENT).sum(1).tolist()):
            if count:
                own = queries[-1, image, :count]
                masks = masks + count * _mask_loss(
                    model, decoding, image, maps[image], own, boxes[-1], ids[0]
                )
        masks = masks / objects.sum().where(objects.sum() > 0, 1)
        return masks if self._keeps_detector else loss + _MASK_WEIGHT * masks

    def _view(self, key: int) -> Scene:
        """The same for the same key. An image's first views are its plain flips."""
        image, view = divmod(key, self._views)
        scene = self.scene(image, view)
        if view < 1 << len(self.flip_axes):
            return scene
        with torch.random.fork_rng(devices=()):
            torch.default_generator.manual_seed(key)
            return self.varied(scene, scene.size)


def _objects_of(scenes: Sequence[Scene]) -> tuple[Tensor, Tensor]:
    """Labels, and cxcywh boxes in 0..1."""
    labels, boxes = padded_objects(scenes)
    return labels, boxes / torch.tensor([scene.size * 2 for scene in scenes])[:, None]


def _with_closer_look(
    look: CloserLook, features: list[Tensor], shifts: Tensor, logits: Tensor, boxes: Tensor
) -> tuple[Tensor, Tensor]:
    """Adds its result as one more layer's. `features` have not been moved by `shifts`, which are in 0..1."""
    moves = functional.pad(shifts, (0, 2))[:, None]
    images = zip(features, logits[-1].split(1), (boxes[-1] - moves).split(1), strict=True)
    better_logits, better_boxes = map(torch.cat, zip(*(look(*image) for image in images), strict=True))
    return torch.cat([logits, better_logits[None]]), torch.cat([boxes, (better_boxes + moves)[None]])


def _mask_loss(
    model: Detr,
    decoding: Decoding,
    image: int,
    maps: list[Tensor],
    queries: Tensor,
    boxes: Tensor,
    ids: Tensor,
) -> Tensor:
    """The mean over some of one image's objects, whose `queries` are given. `ids` are at stride 2."""
    assert model.mask_head
    rows = torch.randperm(len(queries))[:_MASKS_PER_IMAGE].to(queries.device)
    here, cells = slice(image, image + 1), maps[-1][0].numel()
    context = model.mask_head.context(
        decoding.tokens[here, :cells], decoding.memory[here, :cells], [each[None] for each in maps]
    )
    height, width = maps[0].shape[1:]
    profiles = box_profiles(boxes[here, queries[rows]].detach(), height, width)
    logits = model.mask_head(decoding.objects[-1][here, queries[rows]], *profiles, *context)[0]
    masks = ids[image, : 2 * height, : 2 * width] == rows[:, None, None] + 1
    return mask_losses(logits.float(), functional.avg_pool2d(masks.float(), 2)).mean()
