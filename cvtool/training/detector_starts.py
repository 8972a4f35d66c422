"""Fits a trained detector to new classes."""

from dataclasses import asdict, replace

import torch
from msgspec import structs
from torch import nn

from cvtool.model_spec import ModelSpec
from cvtool.models.detr.checkpoint import load_detr, read_config
from cvtool.models.detr.closer_look import CloserLook
from cvtool.models.detr.masks import MaskHead
from cvtool.models.detr.network import Detr
from cvtool.models.trainable import Blueprint
from cvtool.models.weights import load_strictly, read_weights
from cvtool.models.yolo.darknet import read_darknet
from cvtool.models.yolo.network import ANCHORS_PER_CELL, Yolo
from cvtool.predict.checkpoint import Checkpoint, DarknetCheckpoint
from cvtool.predict.specs import published_detr_spec
from cvtool.training.known_rows import keep_known_rows

_QUERY_JITTER = 0.3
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
    old_names = [named.get(slot, "\0unused") for slot in range(detr.config.class_slots)] + spec.outputs[-1:]
    detr.config = config = replace(detr.config, class_slots=len(spec.classes), **spec.options)

    # A new class starts as the average one, so that whatever looked like an object still does.
    old, new = detr.head.classes, nn.Linear(config.width, len(spec.outputs)).requires_grad_(False)
    for fresh, known in ((new.weight, old.weight), (new.bias, old.bias)):
        fresh.copy_(known[list(named)].mean(0))
        detr.has_new_classes = keep_known_rows(fresh, spec.outputs, known, old_names) < len(spec.outputs)
    detr.head.classes = new

    learnt, detr.closer_look = detr.closer_look, CloserLook(config, detr.encoder.channels[-2])
    if learnt:
        for name, fresh in detr.closer_look.classes.state_dict().items():
            keep_known_rows(fresh, spec.outputs, learnt.classes.get_parameter(name), old_names)
        learnt.classes, detr.closer_look = detr.closer_look.classes, learnt

    queries = detr.transformer.queries
    more = queries[torch.arange(config.queries - len(queries)) % len(queries)]
    more = more + _QUERY_JITTER * queries.std() * torch.randn_like(more)
    detr.transformer.queries = nn.Parameter(torch.cat([queries, more]))
    detr.mask_head = (detr.mask_head or MaskHead(config, detr.encoder.channels)) if config.masks else None
    return detr.requires_grad_()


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
