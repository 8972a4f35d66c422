"""What a checkpoint of transformers is for, from its JSON files."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import msgspec

from cvtool.model_spec import ModelSpec
from cvtool.predict.adapter.labels import class_table, slot_names
from cvtool.predict.coco import COCO_CLASSES, COCO_STUFF

if TYPE_CHECKING:
    from cvtool.predict.checkpoint import Checkpoint

# By the end of its class's name: a model's task, and what its network gives.
HEADS = {
    "ForObjectDetection": ("detect", "boxes"),
    "RfDetrForInstanceSegmentation": ("instances", "boxes"),
    "ForImageClassification": ("classify", "labels"),
    "ForImageClassificationWithTeacher": ("classify", "labels"),
    "ForSemanticSegmentation": ("segment", "pixels"),
    "ForUniversalSegmentation": ("instances", "queries"),
    "MaskFormerForInstanceSegmentation": ("instances", "queries"),
}
# transformers' own defaults, but for the families that were trained like DETR and score as high on COCO.
_SOFTMAX_FAMILIES, _SOFTMAX_THRESHOLD = ("detr", "yolos"), 0.9
_USUAL_THRESHOLD, _EOMT_THRESHOLD = 0.5, 0.8


def head_of(config: Mapping[str, Any]) -> tuple[str, str] | None:
    """None unless the adapter runs it. cvtool's own DETR and timm's own loader are faster."""
    backbone = config.get("backbone_config") or {}
    is_on_timm = isinstance(backbone, dict) and backbone.get("model_type", "timm_backbone") == "timm_backbone"
    if "pretrained_cfg" in config or (config.get("model_type") == "detr" and is_on_timm):
        return None
    names = config.get("architectures")
    name = str(names[0]) if names and isinstance(names, list) else ""
    return next((head for ending, head in HEADS.items() if name.endswith(ending)), None)


def adapted_spec(checkpoint: "Checkpoint") -> ModelSpec:
    from cvtool.predict.adapter.processors import processing_of

    config, processing = checkpoint.settings("config.json"), processing_of(checkpoint)
    head, family, preparation = head_of(config), str(config.get("model_type")), processing.preparation
    assert head
    task, gives = head
    known = checkpoint.card.classes if checkpoint.card else {}
    classes = class_table(slot_names(config, checkpoint.name), known, has_gaps=gives == "boxes")
    stuff, threshold = [], None if gives in ("labels", "pixels") else _USUAL_THRESHOLD
    if gives == "queries":
        # The same class of network is trained for three tasks, and only its labels and processor tell which.
        stuff = [slot for slot, name in classes.items() if name in COCO_STUFF.values()]
        if len(stuff) == len(COCO_STUFF) and not preparation.splits:
            task = "panoptic"
        elif preparation.splits or "sky" in classes.values():
            task, gives = "segment", "pixels"
        threshold = _EOMT_THRESHOLD if family.startswith("eomt") else threshold
    elif family in _SOFTMAX_FAMILIES and classes == COCO_CLASSES:
        threshold = _SOFTMAX_THRESHOLD
    if task != "classify" and preparation.crop:  # what a crop cuts off would go unlabelled
        preparation = preparation.stretched()
    fields = {
        "task": task,
        "architecture": "transformers",
        "options": {
            "gives": gives,
            "preparation": asdict(preparation),
            "most_objects": processing.most_objects,
        },
        "encoder": family,
        "classes": classes,
        "stuff": stuff if task == "panoptic" else [],
        "mean": preparation.mean,
        "std": preparation.std,
        "size": preparation.side,
        "threshold": None if task == "segment" else threshold,
    }
    return msgspec.convert(fields, ModelSpec)
