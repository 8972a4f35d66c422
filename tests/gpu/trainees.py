"""DETR and MGM with the real learner and losses, on random weights and batches, and with no data set."""

from types import SimpleNamespace

import torch

from cvtool.backends.hardware import Hardware
from cvtool.models.boxes import ABSENT
from cvtool.models.detr.transformer import DecoderLayer, EncoderLayer
from cvtool.models.trainable import Blueprint
from cvtool.models.video.blocks import Block
from cvtool.training.detr_pass import DetrBatch, Pass
from cvtool.training.jitter import jittered
from cvtool.training.learner import Learner

SMALL_DETR = {"width": 128, "feed_forward_width": 64, "encoder_layers": 1, "decoder_layers": 2}
VIT_S = {"frames": 16, "size": 224, "width": 384, "depth": 12, "heads": 6, "hidden": 1536}
VIT_S |= {"decoder_width": 192, "decoder_depth": 4, "decoder_heads": 3, "decoder_hidden": 768}
SMALL_VIT = VIT_S | {"frames": 4, "size": 64, "depth": 2, "decoder_depth": 1}
CLASSES = 3
_STATISTICS = (0.5,) * 3, (0.25,) * 3


def _learner(blueprint, device, precision, **parts):
    torch.manual_seed(0)
    model = blueprint.build().to(device, memory_format=torch.channels_last)
    task = SimpleNamespace(
        weight_decay=0.01,
        betas=(0.9, 0.99),
        largest_gradient=1.0,
        example_pixels=1,
        is_replayable=True,
        rate_share=lambda name, freezing: 1,
        **{"prepare": lambda model, freezing: model.train(), "on_device": lambda batch: batch} | parts,
    )
    return Learner(model, task, None, Hardware(str(device), precision, 1))


def detr_learner(device, precision, backbone="resnet50", masks=False, **sizes):
    """With the backbone frozen up to its second stage, as in the paper and in transformers."""
    options = sizes | {"looks_closer": True, "masks": masks, "guided": masks}
    class_weights = torch.ones(CLASSES, device=device)

    def prepare(detr, freezing):
        for stage in (detr.encoder.network.conv1, detr.encoder.network.layer1):
            stage.requires_grad_(False)

    def on_device(batch):
        return DetrBatch(jittered(batch[0], 0.2), *batch[1:]).completed(100)

    def loss(detr, *batch):
        done = Pass(detr, DetrBatch(*batch), [detr.encoder(batch[0])], is_mixed=False)
        return done.box_loss(class_weights) + (done.mask_loss() if masks else 0)

    return _learner(
        Blueprint("detr", backbone, {}, *_STATISTICS, CLASSES + 1, options),
        device,
        precision,
        prepare=prepare,
        on_device=on_device,
        loss=loss,
        repeated_layers=(EncoderLayer, DecoderLayer),
    )


def detr_batch(counts, height, width):
    images, most = len(counts), max(counts)
    labels = torch.randint(CLASSES, (images, most))
    labels[torch.arange(most) >= torch.tensor(counts)[:, None]] = ABSENT
    return DetrBatch(
        pixels=torch.randint(256, (images, height, width, 3), dtype=torch.uint8),
        keys=torch.zeros(images, dtype=torch.long),
        sizes=torch.tensor([[width, height]] * images),
        shifts=torch.zeros(images, 2, dtype=torch.long),
        labels=labels,
        boxes=torch.rand(images, most, 4) * 0.3 + torch.tensor([0.35, 0.35, 0.05, 0.05]),
        ids=torch.randint(most + 1, (images, height // 2, width // 2), dtype=torch.int16),
        objects=torch.zeros(images),
    )


def mgm_learner(device, precision, sizes):
    blueprint = Blueprint("videomae", "", {}, *_STATISTICS, 0, sizes)
    return _learner(
        blueprint, device, precision, loss=lambda model, *batch: model.loss(*batch), repeated_layers=(Block,)
    )


def mgm_batch(count, sizes):
    """Clips, their visible tokens, and the three quarters that are hidden."""
    frames, size = sizes["frames"], sizes["size"]
    order = torch.rand(count, frames // 2 * (size // 16) ** 2).argsort(1)
    visible, hidden = (each.sort().values for each in order.tensor_split([order.shape[1] // 4], 1))
    return torch.randint(256, (count, frames, size, size, 3), dtype=torch.uint8), visible, hidden
