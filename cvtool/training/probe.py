"""A linear classifier on frozen features: the measure of how well an encoder already suits the data."""

import torch
from torch import Tensor
from torch.nn import functional

_PULL_TO_START = 1.5e-4
_ITERATIONS = 40


def fit_linear(features: Tensor, labels: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """Logistic regression with balanced classes that starts from, and stays near, `weight` and `bias`."""
    centre = features.mean(0)
    spread = (features - centre).std().nan_to_num().clamp(min=1e-6)
    inputs = (features - centre) / spread
    start = features @ weight.T + bias
    balance = 1 / labels.bincount(minlength=len(bias)).clamp(min=1)
    change, shift = torch.zeros_like(weight, requires_grad=True), torch.zeros_like(bias, requires_grad=True)
    optimizer = torch.optim.LBFGS([change, shift], max_iter=_ITERATIONS, line_search_fn="strong_wolfe")
    pull = _PULL_TO_START * features.shape[1] / len(bias) ** 0.5

    def objective() -> float:
        optimizer.zero_grad()
        loss: Tensor = functional.cross_entropy(start + inputs @ change.T + shift, labels, balance)
        loss = loss + pull * change.square().sum()
        loss.backward()
        return float(loss.detach())

    with torch.enable_grad(), torch.autocast(features.device.type, enabled=False):
        optimizer.step(objective)
        change, shift = change.detach() / spread, shift.detach()
        return weight + change, bias + shift - change @ centre


def held_out_recalls(
    features: Tensor, labels: Tensor, is_held_out: Tensor, *other_views: Tensor
) -> list[Tensor]:
    """The accuracy for each held-out class: on its features, then on each other view of them."""
    classes, truth = int(labels.max()) + 1, labels[is_held_out]
    if len(truth.unique()) < 2 or is_held_out.all():
        return [torch.zeros(2)] * (1 + len(other_views))
    blank = features.new_zeros(classes, features.shape[1]), features.new_zeros(classes)
    weight, bias = fit_linear(features[~is_held_out], labels[~is_held_out], *blank)
    hits = [(view @ weight.T + bias).argmax(1) == truth for view in (features[is_held_out], *other_views)]
    return [torch.stack([hit[truth == label].float().mean() for label in truth.unique()]) for hit in hits]


def skill(recalls: Tensor) -> float:
    """From 0 for chance to 1."""
    return max(0.0, (float(recalls.sum()) - 1) / (len(recalls) - 1))
