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
    dropout: float = 0.1
