"""The sizes that tell one DETR from another."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DetrConfig:
    class_slots: int
    """Outputs of the class head, not counting "no object". COCO has 91, of which 80 are used."""
    backbone: str = "resnet50"
    dilated: bool = False
    """The paper's DC5 variant: stride 16 instead of 32."""
    width: int = 256
    heads: int = 8
    feed_forward_width: int = 2048
    encoder_layers: int = 6
    decoder_layers: int = 6
    queries: int = 100
    other_classes: int = 0
    """Classes that it once learnt and no longer reports. They count as "no object"."""
    looks_closer: bool = False
    """Whether its boxes are corrected by a `CloserLook`."""
    masks: bool = False
    """Whether it has the panoptic head."""
    guided: bool = False
    """Whether that head is also shown each query's box, which lets it learn from a few dozen images."""
