"""Fits a trained detector to new classes."""

from dataclasses import asdict, replace

import torch
from msgspec import structs
from torch import nn

from cvtool.model_spec import ModelSpec
from cvtool.models.detr.checkpoint import load_detr, read_config
from cvtool.models.detr.closer_look import CloserLook
from cvtool.models.detr.config import DetrConfig
from cvtool.models.detr.heads import DetectionHeads
from cvtool.models.detr.masks import MaskHead
from cvtool.models.detr.network import Detr
from cvtool.models.trainable import Blueprint
from cvtool.models.weights import load_strictly, read_weights
from cvtool.models.yolo.darknet import read_darknet
from cvtool.models.yolo.network import ANCHORS_PER_CELL, Yolo
from cvtool.predict.checkpoint import Checkpoint, DarknetCheckpoint
from cvtool.predict.specs import published_detr_spec
from cvtool.training.known_rows import keep_known_rows, with_queries
from cvtool.wording import plain_name

_UNUSED = "\0unused"
_YOLO_ROWS = ["\0x", "\0y", "\0width", "\0height", "\0objectness"]
# Nearly every anchor is background. A head that starts out knowing so skips a stormy first epoch.
_OBJECTNESS_LOGIT = -6.0


def sized_detr_spec(checkpoint: Checkpoint) -> ModelSpec:
    """Of a published DETR, with all that a run's has."""
    sizes = asdict(read_config(checkpoint.folder()))
    del sizes["class_slots"]
    return structs.replace(published_detr_spec(checkpoint), encoder=sizes.pop("backbone"), options=sizes)


def refitted_detr(checkpoint: Checkpoint, spec: ModelSpec) -> Detr:
    run = checkpoint.spec
    detr = load_detr(checkpoint.folder(), run.blueprint if run else None).requires_grad_(False)
    named = dict(enumerate(run.classes.values())) if run else published_detr_spec(checkpoint).classes
    old_names = [named.get(slot, _UNUSED) for slot in range(detr.config.class_slots)] + spec.outputs[-1:]
    detr.config = config = replace(detr.config, class_slots=len(spec.classes), **spec.options)

    has_new_classes = _refit_classes(detr.head, config, spec.outputs, old_names)

    learnt, detr.closer_look = detr.closer_look, CloserLook(config, detr.encoder.channels[-2])
    if learnt:
        for name, fresh in detr.closer_look.classes.state_dict().items():
            keep_known_rows(fresh, spec.outputs, learnt.classes.get_parameter(name), old_names)
        learnt.classes, detr.closer_look = detr.closer_look.classes, learnt

    queries = detr.transformer.queries
    detr.has_grown = has_new_classes or config.queries > len(queries)
    detr.transformer.queries = nn.Parameter(with_queries(queries, config.queries))
    detr.mask_head = (detr.mask_head or MaskHead(config, detr.encoder.channels)) if config.masks else None
    return detr.requires_grad_()


def _refit_classes(head: DetectionHeads, config: DetrConfig, names: list[str], old_names: list[str]) -> bool:
    """Returns whether a class is new. It starts as the average one, so objects still look like objects."""
    fresh, wanted = DetectionHeads(config).requires_grad_(False), set(map(plain_name, names))
    learnt = [row for row, name in enumerate(old_names[:-1]) if name != _UNUSED]
    dropped = [row for row in learnt if plain_name(old_names[row]) not in wanted]
    for part in ("weight", "bias"):
        old, new = head.classes.get_parameter(part), fresh.classes.get_parameter(part)
        new.copy_(old[learnt].mean(0))
        known = keep_known_rows(new, names, old, old_names)
        if fresh.others:
            earlier = [head.others.get_parameter(part)] if head.others else []
            fresh.others.get_parameter(part).copy_(torch.cat([old[dropped], *earlier]))
    head.classes, head.others = fresh.classes, fresh.others
    return known < len(names)


def refitted_yolo(checkpoint: Checkpoint, spec: ModelSpec) -> Yolo:
    old = checkpoint.spec
    assert old
    is_encoder = old.architecture == "timm"
    yolo = Blueprint(**spec.blueprint).build(checkpoint.folder() if is_encoder else None)
    assert isinstance(yolo, Yolo)
    heads = yolo.head.state_dict()
    for name, rows in heads.items():
        rows *= 0.1
        if name.endswith("bias"):
            rows.view(ANCHORS_PER_CELL, -1)[:, 4] = _OBJECTNESS_LOGIT
            rows.view(ANCHORS_PER_CELL, -1)[:, 5:] = torch.tensor(1 / len(spec.classes)).logit(0.01)
    if is_encoder:
        return yolo
    if isinstance(checkpoint, DarknetCheckpoint):
        weights = read_darknet(checkpoint.file, Blueprint(**old.blueprint)).state_dict()
    else:
        weights = read_weights(checkpoint.folder())
    load_strictly(yolo, weights | {f"head.{name}": rows for name, rows in heads.items()}, checkpoint.folder())
    for name, rows in heads.items():
        pairs = zip(
            rows.chunk(ANCHORS_PER_CELL), weights[f"head.{name}"].chunk(ANCHORS_PER_CELL), strict=True
        )
        for fresh, known in pairs:
            keep_known_rows(fresh, _YOLO_ROWS + spec.outputs, known, _YOLO_ROWS + old.outputs)
    return yolo
