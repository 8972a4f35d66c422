"""The ModelSpec of any model, also of one that does not come with its own."""

from cvtool.errors import UsageError
from cvtool.model_spec import ModelSpec
from cvtool.predict.catalogue import DETR_COCO_THRESHOLD
from cvtool.predict.checkpoint import Checkpoint, DarknetCheckpoint
from cvtool.predict.classes import classes_of
from cvtool.predict.coco import COCO_CLASSES, COCO_STUFF
from cvtool.predict.darknet import with_names


def spec_of(checkpoint: Checkpoint, names: str | None = None) -> ModelSpec:
    """`names` is a file of class names for Darknet weights."""
    if isinstance(checkpoint, DarknetCheckpoint):
        return with_names(checkpoint.spec, checkpoint.name, names)
    if names is not None:
        raise UsageError(
            f"--names goes with a Darknet .weights file; {checkpoint.name} names its own classes"
        )
    return checkpoint.spec or published_detr_spec(checkpoint)


def published_detr_spec(checkpoint: Checkpoint) -> ModelSpec:
    """Without the sizes, which are in its config.json, so that a built-in model need not be downloaded."""
    classes = classes_of(checkpoint)
    is_panoptic = checkpoint.task == "panoptic"
    return ModelSpec(
        task="panoptic" if is_panoptic else "detect",
        architecture="detr",
        encoder="",
        classes=dict(classes),
        stuff=[class_id for class_id, name in classes.items() if is_panoptic and name in COCO_STUFF.values()],
        mean=(0.485, 0.456, 0.406),
        std=(0.229, 0.224, 0.225),
        threshold=DETR_COCO_THRESHOLD if classes == COCO_CLASSES else None,
    )
