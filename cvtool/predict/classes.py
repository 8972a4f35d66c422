"""A model's class table, and choosing from it."""

from collections.abc import Collection, Iterable

from cvtool.errors import CvtoolError, UsageError, suggestion
from cvtool.predict.checkpoint import Checkpoint
from cvtool.predict.coco import COCO_CLASSES, COCO_STUFF
from cvtool.predict.id2label import class_table, slot_names
from cvtool.predict.timm_models import imagenet_classes
from cvtool.records import ClassTable
from cvtool.wording import examples, plain_name

_MOST_LISTED = 10


def classes_of(checkpoint: Checkpoint) -> ClassTable:
    if checkpoint.card and checkpoint.task == "classify":
        return imagenet_classes(1000)
    if checkpoint.card and not (checkpoint.card.is_adapted and checkpoint.is_here):
        return checkpoint.card.classes
    if checkpoint.spec:
        return checkpoint.spec.classes
    if checkpoint.task == "masks":
        return {}
    config = checkpoint.settings("config.json")
    if not config.get("id2label"):
        raise CvtoolError(f"the config.json of {checkpoint.name} lists no classes under id2label")
    named = class_table(slot_names(config, checkpoint.name), {}, has_gaps=True)
    # DETR's panoptic checkpoints have 250 slots, and names only for the things.
    is_coco = len(config["id2label"]) == 250 and COCO_CLASSES.items() <= named.items()
    return COCO_CLASSES | COCO_STUFF if checkpoint.task == "panoptic" and is_coco else named


def choose_labels(wanted: Iterable[str], known: Collection[str]) -> frozenset[str]:
    """The labels that `wanted` names. Other spellings are forgiven; see `plain_name`."""
    chosen: set[str] = set()
    for name in wanted:
        matches = (
            [name] if name in known else [label for label in known if plain_name(label) == plain_name(name)]
        )
        if not matches:
            hint = suggestion(name.lower(), known) or f"; there are {examples(known, _MOST_LISTED)}"
            raise UsageError(f"there is no class {name}{hint if known else ', nor any other'}")
        chosen.update(matches)
    return frozenset(chosen)
