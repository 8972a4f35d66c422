"""The table of what can be trained."""

import pkgutil

from cvtool.training.task import Task

# For each task, its architectures and their trainers. The first architecture is the default.
ARCHITECTURES = {
    "classify": {"classifier": "classify:Classify"},
    "detect": {"detr": "detr:DetrTask", "yolov3": "yolo:YoloTask"},
    "panoptic": {"detr": "detr:DetrTask"},
    "segment": {"unet": "segment:Segment", "deeplabv3plus": "segment:Segment"},
    "instances": {"boundary": "boundary:Boundary", "colorrl": "colorrl:ColorRL", "detr": "detr:DetrTask"},
    "action": {"videomae": "video.action:Action"},
    "pretrain": {"videomae": "video.pretrain:Pretrain"},
}


def trainer_of(task: str, architecture: str) -> type[Task]:
    trainer: type[Task] = pkgutil.resolve_name(f"cvtool.training.{ARCHITECTURES[task][architecture]}")
    return trainer
