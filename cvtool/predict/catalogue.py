"""The models that have a built-in name."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cvtool.predict.coco import COCO_CLASSES, COCO_STUFF, DENSE_COCO_CLASSES, DENSE_COCO_PANOPTIC


@dataclass(frozen=True)
class ModelCard:
    task: str
    hub_id: str
    licence: str
    description: str
    published_accuracy: str | None = None
    classes: Mapping[int, str] = field(default_factory=dict)
    is_adapted: bool = False
    """Whether transformers defines its network. Then its own files have the last word on the classes."""


DEFAULT_DETECTOR = "detr-resnet-50"
DEFAULT_CLASSIFIER = "efficientnet_b0"
DEFAULT_ENCODER = "dinov2-small"
DEFAULT_VIDEO_MODEL = "videomae-small"
DEFAULT_MASK_MODEL = "sam2.1-hiera-tiny"
DEFAULT_MAX_SKIP = 1.0
# Far below a detector's own: a blurred lamp post costs nothing, and a missed person is a leak.
REDACTION_THRESHOLD = 0.2
# DETR's COCO scores run high: at 0.5 more than half of its boxes are wrong, and F1 peaks near 0.9.
# A checkpoint that somebody trained on other classes does not say where its own peak is.
DETR_COCO_THRESHOLD = 0.9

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
    "detr-resnet-50-panoptic": ModelCard(
        "panoptic",
        "facebook/detr-resnet-50-panoptic",
        "Apache-2.0",
        "DETR on ResNet-50 with its panoptic head, trained on COCO's things and stuff",
        "43.4 PQ on COCO val2017",
        COCO_CLASSES | COCO_STUFF,
    ),
    **{
        f"dfine-{size}": ModelCard(
            "detect",
            f"ustc-community/dfine-{size}-coco",
            "Apache-2.0",
            f"D-FINE {size}, trained on COCO",
            f"{score} box AP on COCO val2017",
            DENSE_COCO_CLASSES,
            is_adapted=True,
        )
        for size, score in {
            "nano": 42.8,
            "small": 48.5,
            "medium": 52.3,
            "large": 54.0,
            "xlarge": 55.8,
        }.items()
    },
    **{
        f"rf-detr-{size}": ModelCard(
            "detect",
            f"Roboflow/rf-detr-{size}",
            "Apache-2.0",
            f"RF-DETR {size}, trained on COCO",
            f"{score} box AP on COCO val2017",
            COCO_CLASSES,
            is_adapted=True,
        )
        for size, score in {"nano": 48.4, "small": 53.0, "medium": 54.7, "large": 56.5}.items()
    },
    **{
        f"rf-detr-seg-{size}": ModelCard(
            "instances",
            f"Roboflow/rf-detr-seg-{size}",
            "Apache-2.0",
            f"RF-DETR {size} with masks, trained on COCO",
            f"{score} mask AP on COCO val2017",
            COCO_CLASSES,
            is_adapted=True,
        )
        for size, score in {
            "nano": 40.3,
            "small": 43.1,
            "medium": 45.3,
            "large": 47.1,
            "xlarge": 48.8,
        }.items()
    },
    **{
        f"eomt-{size}": ModelCard(
            "panoptic",
            f"tue-mps/coco_panoptic_eomt_{size}_{variant}",
            "MIT",
            f"EoMT {size}, trained on COCO's things and stuff",
            f"{score} PQ on COCO val2017",
            DENSE_COCO_PANOPTIC,
            is_adapted=True,
        )
        for size, variant, score in [
            ("small", "640_2x", 46.7),
            ("base", "640_2x", 51.6),
            ("large", "640", 56.0),
        ]
    },
    **{
        f"upernet-convnext-{size}": ModelCard(
            "segment",
            f"openmmlab/upernet-convnext-{size}",
            "MIT",
            f"UperNet on ConvNeXt {size}, trained on ADE20K's 150 classes: sky, road, wall, person and more",
            f"{score} mIoU on ADE20K val, with its authors' own preprocessing",
            is_adapted=True,
        )
        for size, score in {"tiny": 46.1, "small": 48.6, "base": 48.7}.items()
    },
    **{
        f"sam2.1-hiera-{size}": ModelCard(
            "masks", f"facebook/sam2.1-hiera-{size}", "Apache-2.0", f"SAM 2.1 {size}: a mask for any box"
        )
        for size in ("tiny", "small", "base-plus", "large")
    },
    "efficientnet_b0": ModelCard(
        "classify", "timm/efficientnet_b0.ra_in1k", "Apache-2.0", "EfficientNet-B0, trained on ImageNet-1k"
    ),
    "efficientnet_b5": ModelCard(
        "classify",
        "timm/efficientnet_b5.sw_in12k_ft_in1k",
        "Apache-2.0",
        "EfficientNet-B5, trained on ImageNet-12k and -1k",
    ),
    "dinov2-small": ModelCard("embed", "facebook/dinov2-small", "Apache-2.0", "DINOv2 ViT-S/14, for images"),
    **{
        f"videomae-{size}": ModelCard(
            "embed", f"facebook/dinov2-{image}", "Apache-2.0", f"A video encoder: {part} inflated in time"
        )
        for size, image, part in [
            ("tiny", "small", "the first four layers of DINOv2 ViT-S"),
            ("small", "small", "DINOv2 ViT-S"),
            ("base", "base", "DINOv2 ViT-B"),
        ]
    },
}
