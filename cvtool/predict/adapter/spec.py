"""What a checkpoint of transformers is for, from its JSON files."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import msgspec

from cvtool.model_spec import ModelSpec
from cvtool.predict.catalogue import DETR_COCO_THRESHOLD
from cvtool.predict.coco import COCO_CLASSES, COCO_STUFF, DENSE_COCO_CLASSES, DENSE_COCO_PANOPTIC
from cvtool.predict.id2label import class_table, slot_names
from cvtool.records import ClassTable
from cvtool.wording import plain_name

if TYPE_CHECKING:
    from cvtool.predict.checkpoint import Checkpoint

# By the end of its class's name: a model's task, and what its network gives.
_HEADS = {
    "ForObjectDetection": ("detect", "boxes"),
    "RfDetrForInstanceSegmentation": ("instances", "boxes"),
    "ForImageClassification": ("classify", "labels"),
    "ForImageClassificationWithTeacher": ("classify", "labels"),
    "ForSemanticSegmentation": ("segment", "pixels"),
    "ForUniversalSegmentation": ("instances", "queries"),
    "MaskFormerForInstanceSegmentation": ("instances", "queries"),
}
# Their classes are named like those, but they need a text or a video beside the picture.
_NEED_MORE = ("GroundingDino", "MMGroundingDino", "OmDetTurbo", "OneFormer", "Owl", "Videomt")
_TRAINED_LIKE_DETR = ("detr", "yolos")
# transformers' own defaults.
_USUAL_THRESHOLD, _EOMT_THRESHOLD = 0.5, 0.8


def head_of(config: Mapping[str, Any]) -> tuple[str, str] | None:
    """None unless the adapter runs it. cvtool's own DETR and timm's own loader are faster."""
    backbone = config.get("backbone_config") or {}
    is_on_timm = isinstance(backbone, dict) and backbone.get("model_type", "timm_backbone") == "timm_backbone"
    if "pretrained_cfg" in config or (config.get("model_type") == "detr" and is_on_timm):
        return None
    names = config.get("architectures")
    name = str(names[0]) if names and isinstance(names, list) else ""
    if name.startswith(_NEED_MORE):
        return None
    return next((head for ending, head in _HEADS.items() if name.endswith(ending)), None)


def adapted_spec(checkpoint: "Checkpoint") -> ModelSpec:
    from cvtool.predict.adapter.processors import processing_of

    config, processing = checkpoint.settings("config.json"), processing_of(checkpoint)
    head, family, preparation = head_of(config), str(config.get("model_type")), processing.preparation
    assert head
    task, gives = head
    known = checkpoint.card.classes if checkpoint.card else {}
    if family.startswith("eomt"):  # published without names; no other data set has 133 classes
        known = DENSE_COCO_PANOPTIC
    classes = class_table(slot_names(config, checkpoint.name), known, has_gaps=gives == "boxes")
    stuff, threshold = [], None if gives in ("labels", "pixels") else _USUAL_THRESHOLD
    if gives == "queries":
        # The same class of network is trained for three tasks, and only its labels and processor tell which.
        stuff = _coco_stuff_in(classes)
        if stuff and not preparation.splits:
            task = "panoptic"
        elif preparation.splits or "sky" in map(plain_name, classes.values()):
            task, gives = "segment", "pixels"
        threshold = _EOMT_THRESHOLD if family.startswith("eomt") else threshold
    elif family in _TRAINED_LIKE_DETR and classes == COCO_CLASSES:
        threshold = DETR_COCO_THRESHOLD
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


def _coco_stuff_in(classes: ClassTable) -> list[int]:
    """All of it, or none. After COCO's things it may be spelt in any way, such as "sky" or "sky-other"."""
    if len(classes) == len(DENSE_COCO_PANOPTIC) and DENSE_COCO_CLASSES.items() <= classes.items():
        return list(classes)[len(DENSE_COCO_CLASSES) :]
    stuff = [slot for slot, name in classes.items() if name in COCO_STUFF.values()]
    return stuff if len(stuff) == len(COCO_STUFF) else []
