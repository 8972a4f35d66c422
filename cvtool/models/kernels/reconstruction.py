"""The loss of masked pre-training: gathers the hidden patches, normalises them and compares."""

from torch import Tensor
from torch.nn import functional

from cvtool.models.kernels import uses_triton
from cvtool.models.video.patches import as_patches, by_channel, patch_statistics, picked


def reconstruction_loss(
    predicted: Tensor, clips: Tensor, hidden: Tensor, tubelet: int, patch: int, normalise: bool = True
) -> Tensor:
    """The mean squared error of `predicted` (B, K, values) on the tokens `hidden` (B, K) of uint8 `clips`."""
    if uses_triton(predicted):
        from cvtool.models.kernels.reconstruction_triton import ReconstructionLoss

        return ReconstructionLoss.apply(predicted, clips, hidden, tubelet, patch, normalise)
    return reconstruction_loss_in_torch(predicted, clips, hidden, tubelet, patch, normalise)


def reconstruction_loss_in_torch(
    predicted: Tensor, clips: Tensor, hidden: Tensor, tubelet: int, patch: int, normalise: bool = True
) -> Tensor:
    targets = by_channel(picked(as_patches(clips, tubelet, patch), hidden)).contiguous().float().div_(255)
    if normalise:
        mean, spread = patch_statistics(targets)
        targets.sub_(mean).div_(spread)
    return functional.mse_loss(predicted.float(), targets.transpose(2, 3).flatten(2))
