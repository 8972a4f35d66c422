"""The class table in a config.json of transformers."""

from collections.abc import Mapping
from typing import Any

from cvtool.errors import CvtoolError
from cvtool.predict.coco import COCO_CLASSES
from cvtool.records import ClassTable
from cvtool.wording import plain_name

_UNUSED = ("N/A", "None", "")
# The first name and the length of the tables that give lists of synonyms: ImageNet's and ADE20K's.
_WITH_SYNONYMS = (("tench, Tinca tinca", 1000), ("wall", 150))


def slot_names(config: Mapping[str, Any], name: str) -> list[str]:
    """What config.json calls each output."""
    try:
        named = config.get("id2label") or {n: f"LABEL_{n}" for n in range(config.get("num_labels", 2))}
        named = {int(slot): str(label).strip() for slot, label in named.items()}
        return [named[slot] for slot in range(len(named))]
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise CvtoolError(f"id2label in the config.json of {name} must number the classes from 0") from error


def class_table(names: list[str], known: ClassTable, has_gaps: bool) -> dict[int, str]:
    """`known` stands in where the checkpoint names nothing. Detectors' tables can have gaps."""
    if known and max(known) == len(names) - 1 and all(name.startswith("LABEL_") for name in names):
        return dict(known)
    if (names[0], len(names)) in _WITH_SYNONYMS:
        names = [name.split(",")[0] for name in names]
    coco = list(COCO_CLASSES.values())
    if list(map(plain_name, names[: len(coco)])) == coco:  # perhaps in Darknet's spelling
        names = coco + names[len(coco) :]
    table = dict(enumerate(names))
    if has_gaps and len(names) == max(COCO_CLASSES) + 1 and COCO_CLASSES.items() <= table.items():
        return COCO_CLASSES  # nothing trained the ids between, whatever they are called
    return {slot: name for slot, name in table.items() if not (has_gaps and name in _UNUSED)}
