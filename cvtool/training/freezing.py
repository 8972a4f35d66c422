"""How much of a pretrained encoder to train, by how much data there is and how familiar it looks."""

from msgspec import Struct
from torch import nn

from cvtool.errors import UsageError
from cvtool.models.encoders import stages_of
from cvtool.models.stages import Trainable

MUCH_DATA = 10_000
_SIMILAR = 0.75
_FULL_RATE, _LOW_RATE = 0.6, 0.1


class Freezing(Struct):
    stages: int
    """How many of the encoder's stages, from the input on, stay as they are."""
    encoder_rate: float
    """The rest of the encoder learns at this share of the head's rate."""
    keeps_statistics: bool
    """Whether batch norm keeps its statistics in the trained stages too."""
    reason: str
    rest_rate: float = 1
    """Pretrained layers beyond the encoder learn at this share."""


def stages_to_freeze(asked: str, model: Trainable, automatic: int | None = None) -> tuple[int, int]:
    """How many --freeze means, and how many there are. auto means `automatic`, or else all."""
    total = len(stages_of(model.encoder.network))
    named = {"auto": total if automatic is None else automatic, "none": 0, "encoder": total}
    stages = named[asked] if asked in named else int(asked)
    if stages > total:
        raise UsageError(f"--freeze {stages}: the encoder has {total} stages; give at most that")
    return stages, total


def choose_freezing(asked: str, model: Trainable, images: int, similarity: float) -> Freezing:
    stages, total = stages_to_freeze(asked, model)
    much, similar = images >= MUCH_DATA, similarity >= _SIMILAR
    if asked != "auto":
        plan = "training as asked"
    elif much:
        stages, plan = 0, f"training everything, at {'a low' if similar else 'the full'} rate"
    elif similar:
        stages, plan = total - 1, "training the head and the last layers"
    else:
        stages, plan = total // 2, "training the later half and keeping the early, generic layers"
    likeness = "similar to" if similar else "different from"
    finding = f"it is {likeness} what the encoder knows (a linear probe scores {similarity:.2f}), so {plan}"
    reason = told(asked, images, finding, stages, total)
    # Transformers, which have no batch norm, forget at a rate that suits convolutional networks.
    is_convolutional = any(isinstance(module, nn.BatchNorm2d) for module in model.encoder.modules())
    rate = (_LOW_RATE if similar else _FULL_RATE) * (1 if is_convolutional else 0.2)
    return Freezing(stages, rate, similar and not much, reason)


def told(asked: str, images: int, finding: str, stages: int, total: int) -> str:
    return (
        f"freeze {asked}: {images:,} images is {'much' if images >= MUCH_DATA else 'little'} data, and "
        f"{finding}; {stages} of {total} encoder stages are frozen"
    )


def set_training_mode(model: Trainable, freezing: Freezing) -> None:
    """Like `model.train()`, but frozen layers get no gradients and keep their batch-norm statistics."""
    model.train()
    for index, stage in enumerate(stages_of(model.encoder.network)):
        is_frozen = index < freezing.stages
        for module in stage:
            keeps_statistics = freezing.keeps_statistics and isinstance(module, nn.BatchNorm2d)
            module.training = not (is_frozen or keeps_statistics)
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(not is_frozen)
