"""DETR's matching and losses against transformers', on the same tensors."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pad_sequence
from torchvision.ops import box_iou, generalized_box_iou
from transformers.loss.loss_for_object_detection import HungarianMatcher, ImageLoss

from cvtool.models.boxes import ABSENT, corners, overlaps
from cvtool.models.detr.loss import mask_losses, set_loss
from cvtool.models.kernels.matching import match

LAYERS, QUERIES, CLASSES = 2, 9, 4
MATCHER = HungarianMatcher(class_cost=1, bbox_cost=5, giou_cost=2)
COUNTS = st.lists(st.integers(0, QUERIES), min_size=1, max_size=4)


def random_batch(seed, counts):
    torch.manual_seed(seed)
    shape = LAYERS, len(counts), QUERIES
    logits, boxes = 2 * torch.randn(*shape, CLASSES + 1), torch.rand(*shape, 4)
    targets = [{"class_labels": torch.randint(CLASSES, (n,)), "boxes": torch.rand(n, 4)} for n in counts]
    labels = pad_sequence([each["class_labels"] for each in targets], True, ABSENT)
    return logits, boxes, labels, pad_sequence([each["boxes"] for each in targets], True), targets


@given(st.integers(0, 999), COUNTS)
def test_matching_and_set_loss_equal_transformers(seed, counts):
    *batch, targets = random_batch(seed, counts)
    queries = match(*batch)
    ours = set_loss(*batch, queries, torch.tensor(float(sum(counts))), torch.ones(CLASSES))
    for layer in range(LAYERS):
        outputs = {"logits": batch[0][layer], "pred_boxes": batch[1][layer]}
        for image, (chosen, objects) in enumerate(MATCHER(outputs, targets)):
            assert queries[layer, image, objects].tolist() == chosen.tolist()
        losses = ImageLoss(MATCHER, CLASSES, 0.1, ["labels", "boxes"])(outputs, targets)
        theirs = losses["loss_ce"] + 5 * losses["loss_bbox"] + 2 * losses["loss_giou"]
        assert float(ours[layer]) == pytest.approx(float(theirs), abs=1e-4)


@given(st.integers(0, 999), COUNTS)
def test_the_images_of_a_batch_add_up_to_its_loss_and_have_finite_gradients(seed, counts):
    logits, boxes, labels, true, _ = random_batch(seed, counts)
    boxes.requires_grad_()
    weights = torch.rand(CLASSES)
    queries, objects = match(logits, boxes, labels, true), torch.tensor(float(sum(counts)))
    parts = [
        set_loss(
            logits[:, [n]],
            boxes[:, [n]],
            labels[[n]],
            true[[n]],
            queries[:, [n]],
            objects / len(counts),
            weights,
        )
        for n in range(len(counts))
    ]
    whole = set_loss(logits, boxes, labels, true, queries, objects, weights)
    torch.testing.assert_close(sum(parts) / len(counts), whole)
    whole.sum().backward()
    assert boxes.grad.isfinite().all()


def test_mask_losses_equal_transformers():
    logits, boxes, labels, true, targets = random_batch(0, [3, 2])
    predicted = 3 * torch.randn(2, QUERIES, 6, 8)
    for each in targets:
        each["masks"] = (torch.rand(len(each["boxes"]), 24, 32) > 0.6).float()
    outputs = {"logits": logits[0], "pred_boxes": boxes[0], "pred_masks": predicted}
    theirs = ImageLoss(MATCHER, CLASSES, 0.1, ["masks"])(outputs, targets)
    queries = match(logits, boxes, labels, true)[0]
    ours = [
        mask_losses(predicted[n, queries[n, : len(t["masks"])]], t["masks"]) for n, t in enumerate(targets)
    ]
    assert float(torch.cat(ours).mean()) == pytest.approx(float(theirs["loss_mask"] + theirs["loss_dice"]))


@given(st.integers(0, 999))
def test_overlaps_equal_torchvision(seed):
    torch.manual_seed(seed)
    first, second = torch.rand(5, 4), torch.rand(7, 4)
    for ours, oracle in zip(overlaps(first[:, None], second), (box_iou, generalized_box_iou), strict=True):
        torch.testing.assert_close(ours, oracle(corners(first), corners(second)))
