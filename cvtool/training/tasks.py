"""The table of what can be trained."""

import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cvtool.training.task import Task

# For each task, its architectures and their trainers. The first architecture is the default.
ARCHITECTURES = {
    "classify": {"classifier": "classify:Classify"},
    "detect": {"detr": "detr:DetrTask", "yolov3": "yolo:YoloTask", "transformers": "adapted:AdaptedTask"},
    "panoptic": {"detr": "detr:DetrTask"},
    "segment": {"unet": "segment:Segment", "deeplabv3plus": "segment:Segment"},
    "instances": {"boundary": "boundary:Boundary", "colorrl": "colorrl:ColorRL", "detr": "detr:DetrTask"},
    "action": {"videomae": "video.action:Action"},
    "pretrain": {"videomae": "video.pretrain:Pretrain"},
}


def named_architectures(task: str) -> list[str]:
    """Those that -m can name. A model of transformers is named by its checkpoint."""
    return [name for name in ARCHITECTURES[task] if name != "transformers"]


def trainer_of(task: str, architecture: str | None = None) -> "type[Task]":
    name = ARCHITECTURES[task][architecture or next(iter(ARCHITECTURES[task]))]
    trainer: type[Task] = pkgutil.resolve_name(f"cvtool.training.{name}")
    return trainer
