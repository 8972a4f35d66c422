"""Training steps as CUDA graphs and compiled, against plain ones."""

from contextlib import contextmanager, nullcontext
from functools import partial
from unittest.mock import MagicMock, Mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torchvision.transforms.v2 import functional

from cvtool.training import learner, replay
from cvtool.training.jitter import jittered
from cvtool.training.replay import refusing_to_wait
from tests.gpu import trainees
from tests.gpu.trainees import SMALL_DETR, SMALL_VIT

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
small_detr = partial(trainees.detr_learner, backbone="resnet18", **SMALL_DETR)
MODELS = {
    "detr": (small_detr, lambda shape: trainees.detr_batch([7, 0, 30], 96, 128 + 32 * shape)),
    "masks": (
        partial(small_detr, masks=True),
        lambda shape: trainees.detr_batch([3, 0], 64, 64 + 32 * shape),
    ),
    "mgm": (partial(trainees.mgm_learner, sizes=SMALL_VIT), lambda shape: trainees.mgm_batch(2, SMALL_VIT)),
}


def trained(taught, make_batch, steps=12):
    """The losses on batches of two shapes in turn, and the mean gradient. The weights stay as they are."""
    losses = []
    for step in range(steps):
        torch.manual_seed(step)
        losses.append(taught.step(make_batch(step % 2), 0))
    moments = [each.flatten() for name, each in taught.tensors().items() if name.startswith("exp_avg/")]
    return torch.stack(losses), torch.cat(moments)


def assert_near(found, expected, share):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() < share * theirs.norm()


def plain(taught):
    taught._is_replayable = False
    return taught


@needs_gpu
@pytest.mark.parametrize(("precision", "share"), [("fp32", 0.01), ("bf16", 0.05)])
@pytest.mark.parametrize("name", MODELS)
def test_replayed_steps_equal_plain_ones(name, precision, share, device):
    make_learner, make_batch = MODELS[name]
    replayed = make_learner(device, precision)
    assert_near(
        trained(replayed, make_batch), trained(plain(make_learner(device, precision)), make_batch), share
    )
    assert len(replayed._replay._recordings) == (1 if name == "mgm" else 2)


class Tape(TorchDispatchMode):
    """Stands in for a CUDA graph: it repeats the same operations on the same memory, and no Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if not function.is_view:
            aliases = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs or {}, result))
            self.calls.append((function, *aliases))
        return result

    def replay(self):
        for function, args, kwargs, result in self.calls:
            for old, new in zip(tree_leaves(result), tree_leaves(function(*args, **kwargs)), strict=True):
                if old is not None:
                    old.copy_(new)


@pytest.mark.parametrize("can_record", [True, False])
def test_replaying_takes_new_batches_and_survives_a_failed_recording(can_record, monkeypatch, caplog):
    @contextmanager
    def record(tape, *args, **options):
        with tape:
            yield
        if not can_record:
            raise RuntimeError("not capturable")

    cuda = MagicMock(CUDAGraph=Tape, graph=record)
    monkeypatch.setattr(replay, "torch", Mock(cuda=cuda))
    (make_learner, _), device = MODELS["mgm"], torch.device("cpu")
    replayed = make_learner(device, "fp32")
    replayed._is_replayable = True
    run = partial(trained, make_batch=lambda shape: trainees.mgm_batch(1, SMALL_VIT), steps=6)
    assert_near(run(replayed), run(make_learner(device, "fp32")), 1e-5)
    assert len(replayed._replay._recordings) == can_record != ("not capturable" in caplog.text)


@needs_gpu
@pytest.mark.parametrize("name", MODELS)
def test_a_step_learns_without_waiting_for_the_gpu(name, device):
    make_learner, make_batch = MODELS[name]
    taught, batch, losses = make_learner(device, "bf16"), [each.pin_memory() for each in make_batch(0)], []
    for step in range(30):
        with nullcontext() if step in (0, 3) else refusing_to_wait():  # the first, and the recorded one
            losses.append(taught.step(batch, 2e-4))
    assert losses[-1] < 0.95 * losses[0]


@pytest.mark.parametrize("name", ["detr", "mgm"])
def test_compiled_steps_equal_plain_ones(name, device, monkeypatch):
    make_learner, make_batch = MODELS[name]
    steps = 8 if device.type == "cuda" else 1
    if device.type == "cpu":  # traced all the same, but no code is generated
        monkeypatch.setattr(learner, "uses_triton", lambda tensor: True)
        monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager", fullgraph=True))
    torch.compiler.reset()
    compiled, run = (
        make_learner(device, "fp32"),
        partial(trained, make_batch=lambda _: make_batch(0), steps=steps),
    )
    assert compiled.compile()
    assert_near(run(compiled), run(plain(make_learner(device, "fp32"))), 0.05)
    assert not any("forward" in vars(layer) for layer in compiled.model.modules())


def test_training_goes_on_if_compiling_fails(device, monkeypatch, caplog):
    monkeypatch.setattr(learner, "uses_triton", lambda tensor: True)
    monkeypatch.setattr(torch, "compile", Mock(return_value=Mock(side_effect=RuntimeError("no compiler"))))
    make_learner, make_batch = MODELS["mgm"]
    taught = make_learner(device, "fp32")
    assert taught.compile() and trained(taught, make_batch, steps=2)[0].isfinite().all()
    assert caplog.text.count("no compiler") == 1


def test_colours_vary_as_torchvision_varies_them(device):
    pixels = torch.randint(256, (3, 9, 7, 3), dtype=torch.uint8, device=device)
    torch.manual_seed(0)
    found = jittered(pixels, 0.3)
    torch.manual_seed(0)
    factors = (0.7 + 0.6 * torch.rand(3, 3, device=device)).tolist()
    for ours, picture, (brightness, contrast, saturation) in zip(found, pixels, factors, strict=True):
        theirs = functional.adjust_brightness(picture.permute(2, 0, 1) / 255, brightness)
        theirs = functional.adjust_saturation(functional.adjust_contrast(theirs, contrast), saturation)
        assert (ours - 255 * theirs.permute(1, 2, 0)).abs().max() < 0.6
