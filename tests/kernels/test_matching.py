import pytest
import torch
from scipy.optimize import linear_sum_assignment

from cvtool.models.boxes import ABSENT
from cvtool.models.kernels.matching import match, matching_costs


def problem(queries, counts, layers=2, classes=3):
    torch.manual_seed(queries)
    shape, most = (layers, len(counts), queries), max(counts, default=0)
    labels = torch.randint(classes, (len(counts), most))
    labels[torch.arange(most) >= torch.tensor(counts)[:, None]] = ABSENT
    return [2 * torch.randn(*shape, classes + 1), torch.rand(*shape, 4), labels, torch.rand(*labels.shape, 4)]


def launch_examples():
    for queries in (1, 100, 1000):
        match(*problem(queries, [1]))


def assert_cheapest(inputs, device):
    matches = match(*(each.to(device) for each in inputs)).cpu()
    costs, labels = matching_costs(*inputs).nan_to_num(0, 0, 0).double(), inputs[2]
    assert matches.shape == costs.shape[:3] and not matches[:, labels == ABSENT].any()
    for layer, layer_costs in zip(matches, costs, strict=True):
        for chosen, cost, is_real in zip(layer, layer_costs, labels != ABSENT, strict=True):
            chosen, cost = chosen[is_real], cost[is_real]
            assert len(chosen.unique()) == len(chosen)
            least = cost[linear_sum_assignment(cost)].sum()
            assert float(cost.gather(1, chosen[:, None]).sum()) == pytest.approx(float(least), abs=1e-4)


@pytest.mark.parametrize(
    ("queries", "counts"), [(1, [1]), (9, [9, 0, 4]), (33, [12]), (300, [3, 1]), (5, [0, 0]), (5, [])]
)
def test_the_assignment_costs_what_scipys_does(queries, counts, device):
    assert_cheapest(problem(queries, counts), device)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="too slow in the interpreter")
@pytest.mark.parametrize(("queries", "counts"), [(100, [100, 37]), (513, [500, 2]), (3000, [900])])
def test_crowds_that_take_several_warps(queries, counts, device):
    assert_cheapest(problem(queries, counts), device)


@pytest.mark.parametrize("alike", [(0, 1), (2, 3), (0, 1, 2, 3)])
def test_equal_queries_or_objects_still_get_one_each(alike, device):
    inputs = problem(7, [6], layers=1)
    for index in alike:
        axis = 2 if index < 2 else 1
        inputs[index] = inputs[index].narrow(axis, 0, 1).expand_as(inputs[index])
    assert_cheapest(inputs, device)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("poison", [torch.nan, torch.inf])
def test_a_diverged_model_is_matched_too(poison, device):
    logits, boxes, *truth = problem(6, [5])
    logits[0], boxes[0], boxes[1, :, ::2] = poison, poison, poison
    assert_cheapest([logits, boxes, *truth], device)
