"""DETR's set loss, and the losses of its masks."""

from torch import Tensor
from torch.nn import functional
from torchvision.ops import sigmoid_focal_loss

from cvtool.models.boxes import ABSENT, overlaps
from cvtool.models.kernels.matching import GIOU_WEIGHT, L1_WEIGHT

_NO_OBJECT_WEIGHT = 0.1


def set_loss(
    logits: Tensor,
    boxes: Tensor,
    labels: Tensor,
    true_boxes: Tensor,
    queries: Tensor,
    objects: Tensor,
    class_weights: Tensor,
) -> Tensor:
    """For each decoder layer. Shapes are as in `matching_costs`, and `queries` comes from `match`.

    `objects` is the number of objects to divide by. Where these images are part of a larger batch it is
    their share of the whole, so that the parts add up to the loss of that batch.
    `class_weights` say how much an object of each class counts; in the paper, all are 1.
    """
    _, images, count, classes = logits.shape
    is_real = labels != ABSENT
    # Padding goes to one more column, which is cut off.
    wanted = labels.new_full((len(logits), images, count + 1), classes - 1)
    wanted = wanted.scatter(2, queries.where(is_real, count), labels.expand_as(queries))[..., :count]
    entropy = -logits.log_softmax(3).gather(3, wanted[..., None])[..., 0]
    entropy = (entropy * functional.pad(class_weights, (0, 1), value=_NO_OBJECT_WEIGHT)[wanted]).sum((1, 2))
    total_weight = objects + _NO_OBJECT_WEIGHT * (images * count - objects)

    chosen = boxes.gather(2, queries[..., None].expand(-1, -1, -1, 4))
    errors = L1_WEIGHT * (chosen - true_boxes).abs().sum(3)
    errors = errors + GIOU_WEIGHT * (1 - overlaps(chosen, true_boxes)[1])
    errors = (errors * class_weights[labels] * is_real).sum((1, 2))
    return entropy / total_weight + errors / objects.where(objects > 0, 1)


def mask_losses(logits: Tensor, masks: Tensor) -> Tensor:
    """Focal plus Dice loss for each of (N, H, W) masks, whose values are from 0 to 1."""
    if logits.shape != masks.shape:
        logits = functional.interpolate(logits[:, None], masks.shape[1:], mode="bilinear")[:, 0]
    chances = logits.sigmoid()
    dice = 1 - (2 * (chances * masks).sum((1, 2)) + 1) / ((chances + masks).sum((1, 2)) + 1)
    return sigmoid_focal_loss(logits, masks).mean((1, 2)) + dice
