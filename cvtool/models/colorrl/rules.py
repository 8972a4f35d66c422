"""The two ways to learn from the rewards. Each plays an episode, and gives its loss and its class logits."""

import torch
from torch import Tensor
from torch.nn import functional

from cvtool.models import parts
from cvtool.models.colorrl.network import ColouringNetwork, greedily
from cvtool.models.kernels.rewards import Truth, rewards_of

_PUBLISHED_SPLIT_WEIGHT, _ENTROPY_WEIGHT, _CRITIC_WEIGHT = 1.5, 0.05, 0.25
_EXACT_SPLIT_WEIGHT = 1.0
# A sliver at a crop's edge counts as an object of this many pixels.
_LEAST_WEIGHED_AREA = 20


def actor_critic(network: ColouringNetwork, pixels: Tensor, truth: Truth) -> tuple[Tensor, Tensor]:
    """As published: sampled actions, and undiscounted returns against a learnt value."""
    _, waves = network.waves(pixels)
    episode = network.play(pixels, waves, _by_chance, with_critic=True)
    assert episode.values is not None
    logits, bits, values = (planes.flatten(2) for planes in (episode.logits, episode.bits, episode.values))
    for_zero, for_one = rewards_of(truth, bits, bits.float(), _PUBLISHED_SPLIT_WEIGHT)
    advantage = torch.where(bits, for_one, for_zero).flip(1).cumsum(1).flip(1) - values
    surprise = functional.binary_cross_entropy_with_logits(logits, bits.float(), reduction="none")
    entropy = functional.softplus(logits) - logits.sigmoid() * logits
    losses = surprise * advantage.detach() + _CRITIC_WEIGHT * advantage**2 - _ENTROPY_WEIGHT * entropy
    return (losses.sum(1) * (truth.ids >= 0)).mean(), episode.classes


def exact(network: ColouringNetwork, pixels: Tensor, truth: Truth) -> tuple[Tensor, Tensor]:
    """Both actions' rewards are known, so nothing is sampled or estimated: each pixel is taught the better
    action, with a weight of how much better it is."""
    _, waves = network.waves(pixels)
    episode = network.play(pixels, waves, greedily)
    logits, ids = episode.logits.flatten(2), truth.ids.clamp(min=0)
    chances = logits.detach().sigmoid()
    # Each object is taken to have kept together so far. Its fragments would have little left to earn.
    owners = ids[:, None].expand_as(chances)
    votes = chances.new_zeros(*chances.shape[:2], truth.sizes.shape[1]).scatter_add_(2, owners, chances - 0.5)
    for_zero, for_one = rewards_of(truth, (votes > 0).gather(2, owners), chances, _EXACT_SPLIT_WEIGHT)
    advantage = for_one - for_zero
    losses = advantage.abs() * functional.softplus(-logits * advantage.sign())
    # Only objects are coloured, and a small one matters more than its share of the pixels.
    weights = truth.sizes[:, :, 0].clamp(min=_LEAST_WEIGHED_AREA).rsqrt().gather(1, ids) * (ids > 0)
    colouring, weight = parts.total(torch.stack([(losses[:, 1:].mean(1) * weights).sum(), weights.sum()]))
    return losses[:, 0].mean() + colouring / weight.clamp(min=1), episode.classes


def _by_chance(logits: Tensor) -> Tensor:
    return parts.random(logits, *logits.shape[1:]) < logits.sigmoid()


RULES = {"exact": exact, "actor-critic": actor_critic}
