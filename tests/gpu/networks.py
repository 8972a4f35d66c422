"""Every kind of network, small and with random weights."""

import torch
from transformers import Sam2Config, Sam2Model

from cvtool.models.sam.decoder import BestMask, BoxEncoder, MaskDecoder
from cvtool.models.sam.encoder import ImageEncoder
from cvtool.models.stages import StagedNetwork
from cvtool.models.trainable import Blueprint

MEAN, STD = (0.5, 0.4, 0.3), (0.2, 0.3, 0.25)
DETR = {
    "width": 32,
    "heads": 4,
    "feed_forward_width": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "queries": 3,
}
_VIDEO = {
    "frames": 2,
    "size": 32,
    "patch": 16,
    "tubelet": 2,
    "width": 32,
    "depth": 1,
    "heads": 2,
    "hidden": 32,
}
# The architecture, its encoder and its options.
KINDS = {
    "classifier": ("classifier", "test_efficientnet", {}),
    "unet": ("unet", "test_resnet", {}),
    "deeplab": ("deeplabv3plus", "test_resnet", {}),
    "colorrl": ("colorrl", "test_resnet", {"steps": 3, "diameter": 9}),
    "yolo": ("yolov3", "test_resnet", {"anchors": [[side, side] for side in range(4, 13)]}),
    "detr": ("detr", "resnet18", DETR),
    "panoptic detr": (
        "detr",
        "test_resnet",
        DETR | {"width": 128, "heads": 8, "masks": True, "guided": True, "looks_closer": True},
    ),
    "video": ("videomae", "", _VIDEO),
}


def random_model(architecture, encoder, options):
    torch.manual_seed(0)
    model = Blueprint(architecture, encoder, {}, MEAN, STD, 3, options).build()
    return with_statistics(model)


def with_statistics(model):
    """Fresh batch norms and biases change nothing, which would hide mistakes."""
    for name, tensor in model.state_dict().items():
        if name.endswith(("bias", "running_mean")):
            tensor.uniform_(-0.2, 0.2)
        elif tensor.ndim == 1 and name.endswith(("weight", "running_var")):
            tensor.uniform_(0.7, 1.3)
    return model.eval().requires_grad_(False)


def random_network(kind):
    shape = (1, 2, 32, 32, 3) if kind == "video" else (1, 64, 64, 3)
    return StagedNetwork(random_model(*KINDS[kind]).stages(), (torch.zeros(shape, dtype=torch.uint8),)).eval()


def random_sam():
    """The stages of its image encoder, box encoder and decoder, at the published size."""
    torch.manual_seed(0)
    sam = Sam2Model(Sam2Config()).eval().requires_grad_(False)
    return [ImageEncoder(sam)], [BoxEncoder(sam)], [MaskDecoder(sam), BestMask(sam)]
