"""The models that have a built-in name."""

from dataclasses import dataclass, field

from cvtool.predict.coco import COCO_CLASSES
from cvtool.records import ClassTable


@dataclass(frozen=True)
class ModelCard:
    task: str
    hub_id: str
    licence: str
    description: str
    published_accuracy: str
    classes: ClassTable = field(default_factory=dict)


BUILT_IN = {
    "detr-resnet-50": ModelCard(
        "detect",
        "facebook/detr-resnet-50",
        "Apache-2.0",
        "DETR on ResNet-50, trained on COCO",
        "42.0 box AP on COCO val2017",
        COCO_CLASSES,
    ),
    "detr-resnet-101": ModelCard(
        "detect",
        "facebook/detr-resnet-101",
        "Apache-2.0",
        "DETR on ResNet-101, trained on COCO",
        "43.5 box AP on COCO val2017",
        COCO_CLASSES,
    ),
}
