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

    def objective() -> Tensor:
        optimizer.zero_grad()
        loss: Tensor = functional.cross_entropy(start + inputs @ change.T + shift, labels, balance)
        loss = loss + pull * change.square().sum()
        loss.backward()
        return loss.detach()

    with torch.enable_grad(), torch.autocast(features.device.type, enabled=False):
        optimizer.step(objective)
        change, shift = change.detach() / spread, shift.detach()
        return weight + change, bias + shift - change @ centre


def held_out_skill(
    features: Tensor, labels: Tensor, is_held_out: Tensor, *other_views: Tensor
) -> list[float]:
    """Mean accuracy per class, 0 for chance to 1, on the held-out features and other views of them."""
    classes = int(labels.max()) + 1
    truth = labels[is_held_out]
    present = truth.unique()
    if len(present) < 2 or is_held_out.all():
        return [0.0] * (1 + len(other_views))
    blank = features.new_zeros(classes, features.shape[1]), features.new_zeros(classes)
    weight, bias = fit_linear(features[~is_held_out], labels[~is_held_out], *blank)
    skills = []
    for view in (features[is_held_out], *other_views):
        is_right = (view @ weight.T + bias).argmax(1) == truth
        accuracy = float(torch.stack([is_right[truth == label].float().mean() for label in present]).mean())
        skills.append(max(0.0, (accuracy * len(present) - 1) / (len(present) - 1)))
    return skills
