"""Training steps against transformers', and the training kernels against their torch versions.

Each step uploads a batch from pinned memory, and ends with clipping and fused AdamW. Ours also vary the
colours of DETR's pictures, and normalise the pixels.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from benchmarks.gpu_timing import DEVICE, TOY, compare
from benchmarks.harness import run_parts
from cvtool.models.kernels.matching import match, match_in_torch
from cvtool.models.kernels.reconstruction import reconstruction_loss, reconstruction_loss_in_torch
from cvtool.models.kernels.rewards import Truth, rewards_in_torch, rewards_of
from cvtool.training.learner import Learner
from cvtool.training.rings import truth_of
from tests.gpu import trainees

RATE = 1e-5
OBJECTS = [7, 15, 2, 30]
VIT = trainees.SMALL_VIT if TOY else trainees.VIT_S
CLIPS = 1 if TOY else 8


def pinned(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [each if TOY else each.pin_memory() for each in tensors]


def uploaded(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [each.to(DEVICE, non_blocking=True) for each in tensors]


def compare_steps(
    name: str, ours: Learner, batch: Sequence[Tensor], model: nn.Module, loss: Callable[[], Tensor]
) -> None:
    parameters = [each for each in model.to(DEVICE).train().parameters() if each.requires_grad]
    optimizer = torch.optim.AdamW(parameters, RATE, fused=True)

    def theirs() -> None:
        with torch.autocast(DEVICE.type, torch.bfloat16):
            value = loss()
        value.backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    step = partial(ours.step, pinned(batch), RATE)
    compare(f"{name} step of a short run", step, theirs, 2)
    if ours.compile():
        compare(f"{name} step of a long run, compiled", step, theirs, 2)
    assert step().isfinite()


def detr() -> None:
    """Both train ResNet-50 from its second stage on, with a loss on every decoder layer."""
    import transformers

    backbone, size = ("resnet18", (64, 96)) if TOY else ("resnet50", (480, 640))
    batch = trainees.detr_batch(OBJECTS, *size)
    config = transformers.DetrConfig(
        backbone_config=transformers.TimmBackboneConfig(backbone=backbone, out_indices=[1, 2, 3, 4]),
        num_labels=trainees.CLASSES,
        auxiliary_loss=True,
        **{"encoder_layers": 1, "decoder_layers": 2} if TOY else {},
    )
    model = transformers.DetrForObjectDetection(config).to(memory_format=torch.channels_last)
    inputs = pinned([batch.pixels.permute(0, 3, 1, 2) / 64 - 2, batch.labels, batch.boxes])

    def loss() -> Tensor:
        pixels, labels, boxes = uploaded(inputs)
        targets = [
            {"class_labels": labels[image, :count], "boxes": boxes[image, :count]}
            for image, count in enumerate(OBJECTS)
        ]
        return model(pixels, labels=targets).loss

    ours = trainees.detr_learner(DEVICE, "bf16", backbone, **trainees.SMALL_DETR if TOY else {})
    compare_steps("DETR", ours, batch, model, loss)


def mgm() -> None:
    import transformers

    clips, _, hidden = batch = trainees.mgm_batch(CLIPS, VIT)
    names = {"width": "hidden_size", "depth": "num_hidden_layers", "heads": "num_attention_heads"}
    names |= {"hidden": "intermediate_size"}
    sizes = {part + theirs: VIT[part + ours] for ours, theirs in names.items() for part in ("", "decoder_")}
    model = transformers.VideoMAEForPreTraining(
        transformers.VideoMAEConfig(
            image_size=VIT["size"], num_frames=VIT["frames"], use_mean_pooling=False, **sizes
        )
    )
    masks = torch.zeros(CLIPS, hidden.shape[1] * 4 // 3, dtype=torch.bool).scatter_(1, hidden, True)
    inputs = pinned([(clips.permute(0, 1, 4, 2, 3) / 64 - 2).contiguous(), masks])
    ours = trainees.mgm_learner(DEVICE, "bf16", VIT)
    compare_steps("MGM", ours, batch, model, lambda: model(*uploaded(inputs)).loss)


def kernels() -> None:
    """At the sizes of a default run's step."""
    batch = trainees.detr_batch(OBJECTS, 2, 2)
    found = torch.randn(7, len(OBJECTS), 100, trainees.CLASSES + 1), torch.rand(7, len(OBJECTS), 100, 4)
    inputs = uploaded([*found, batch.labels, batch.boxes])
    compare("matching", partial(match, *inputs), partial(match_in_torch, *inputs), 2)

    cells = torch.randint(40, (8, *[2 if TOY else 7] * 2)).repeat_interleave(32, 1).repeat_interleave(32, 2)
    chances = torch.rand(8, 5, cells[0].numel(), device=DEVICE)
    episode = Truth(*uploaded(truth_of(cells * (cells < 25), [16, 32]))), chances > 0.5, chances, 1.0
    compare("rewards", partial(rewards_of, *episode), partial(rewards_in_torch, *episode), 2)

    clips, _, hidden = uploaded(trainees.mgm_batch(CLIPS, VIT))
    predicted = torch.randn(*hidden.shape, 1536, device=DEVICE).bfloat16().requires_grad_()

    def both_passes(loss: Callable[..., Tensor]) -> Callable[[], object]:
        return lambda: torch.autograd.grad(loss(predicted, clips, hidden, 2, 16), predicted)

    compare("reconstruction", both_passes(reconstruction_loss), both_passes(reconstruction_loss_in_torch), 2)


if __name__ == "__main__":
    torch.manual_seed(0)
    run_parts(kernels, detr, mgm)
