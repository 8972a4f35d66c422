"""A step of every task: the same however its batch is split, and with no waiting for the device."""

import copy
import math
import multiprocessing
import os
import sys
from contextlib import chdir, nullcontext

import numpy as np
import pytest
import torch
from msgspec import structs
from torch import distributed, nn
from torch.nn.utils import clip_grad_norm_
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from cvtool.backends.hardware import Hardware
from cvtool.models import kernels
from cvtool.models.layers import subsample_before_narrow_shortcuts
from cvtool.models.trainable import Blueprint
from cvtool.training import learner
from cvtool.training.batches import Batches
from cvtool.training.data import Limit
from cvtool.training.freezing import Freezing
from cvtool.training.settings import Settings
from cvtool.training.task import Probe
from cvtool.training.tasks import trainer_of
from tests.adapter import checkpoints
from tests.support import save_random_detr
from tests.training import samples
from tests.video.samples import save_videomae, sliding_clips

BATCH = 3  # which two ranks cannot share evenly
OF_TRANSFORMERS = ("conditional_detr", "rf_detr")
CASES = {
    "classify": ("classify", "photos", {"size": 64}),
    "unet": ("segment", "masks", {}),
    "deeplabv3plus": ("segment", "outlines", {"model": "deeplabv3plus"}),
    "boundary": ("instances", "outlines", {}),
    "colorrl": ("instances", "outlines", {"model": "colorrl", "steps": 2}),
    "actor-critic": ("instances", "outlines", {"model": "colorrl", "steps": 2, "rule": "actor-critic"}),
    "yolo": ("detect", "boxes", {"model": "yolov3", "size": 64}),
    "detr": ("detect", "boxes", {"model": "start", "size": 64, "freeze": "encoder"}),
    "detr-masks": ("instances", "boxes", {"model": "start", "size": 64}),
    "panoptic": ("panoptic", "scenes", {"model": "start", "size": 64}),
    "conditional_detr": ("detect", "boxes", {"model": "conditional_detr"}),
    "rf_detr": ("detect", "boxes", {"model": "rf_detr"}),
    "action": ("action", "clips", {"model": "mae"}),
    "pretrain": ("pretrain", "clips", {"model": "mae"}),
}


def write_data():
    samples.stripes_and_spots("photos", 3), samples.class_masks("masks"), samples.panoptic_set("scenes")
    samples.outlines("data"), os.rename("data", "outlines")
    picture, boxes = samples.two_blocks(np.random.default_rng(0))
    scenes = [(picture, boxes), (picture.resize((128, 64)), []), (picture, boxes[:1])]
    samples.write_coco("boxes", {"train": scenes, "val": scenes[:1]}, ["red", "blue"])
    for family in OF_TRANSFORMERS:
        checkpoints.save(family, getattr(checkpoints, family))
    sliding_clips("clips", (("train", 2), ("val", 1)))
    save_random_detr("start", "test_resnet", masks=True), save_videomae("mae", decoder_num_hidden_layers=1)


def designed(name, path, chosen):
    """With a tiny encoder, and no weight left at zero to hide a gradient."""
    settings = Settings(task=name, **chosen)
    data = trainer_of(name).read(os.path.abspath(path), settings, 1, Limit())
    start = trainer_of(name).start(settings, data.classes)
    trainer = trainer_of(name, start.spec.architecture)
    spec = trainer.design(start.spec, data, settings.size)
    if spec.architecture not in ("detr", "videomae", "transformers"):
        spec = structs.replace(spec, encoder="test_efficientnet" if name == "classify" else "test_resnet")
    torch.manual_seed(0)
    model = start.model(spec) if spec.architecture == "transformers" else Blueprint(**spec.blueprint).build()
    task = trainer(spec, data, 1)
    for parameter in model.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)
    for layer in model.modules():
        if isinstance(getattr(layer, "dropout", None), float):  # which each rank draws for itself
            layer.dropout = 0.0
        # Rounding can tip a unit over the kink, which moves a gradient by 1%.
        for key, child in layer.named_children():
            if isinstance(child, nn.ReLU | nn.LeakyReLU):
                setattr(layer, key, nn.SiLU())
    task.largest_gradient = math.inf  # clipping would hide a wrong scale
    return task, model.to(memory_format=torch.channels_last), 99 if settings.freeze else 0


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("steps")):
        write_data()
        return {name: designed(*case) for name, case in CASES.items()}


def learner_of(case, device="cpu"):
    task, model, frozen = case
    task, model = copy.copy(task), copy.deepcopy(model).to(device)
    if hasattr(task, "_views"):
        task._views = type(task._views)(task)
    taught = learner.Learner(model, task, Freezing(frozen, 1, False, ""), Hardware(device, "fp32", 1))
    return taught, Batches(task, Probe(0), BATCH, seed=0)[0]


def outcome(taught, batch):
    """The loss, the gradients as the optimiser got them, and batch norm's statistics."""
    torch.manual_seed(1)
    loss = taught.step(batch, 1e-3, BATCH)
    kept = {name: each for name, each in taught.tensors().items() if "exp_avg/" in name or "running" in name}
    return kept | {"loss": loss}


def assert_alike(found, expected):
    assert found.keys() == expected.keys()
    largest = max(each.norm() for name, each in expected.items() if "exp_avg/" in name)
    for name, each in expected.items():
        assert (found[name] - each).norm() <= 1e-3 * each.norm() + 1e-5 * largest, name


def as_rank(rank, cases, folder):
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    results = {}
    for name, case in cases.items():
        taught, batch = learner_of(case)
        assert {len(rows) for rows in batch} == {1 + rank}
        results[name] = outcome(taught, batch)
    torch.save(results, folder / f"{rank}.pt")


@pytest.fixture(scope="module")
def by_rank(cases, tmp_path_factory):
    if torch.cuda.is_available():
        pytest.skip("autograd's threads for a GPU do not survive a fork")
    folder, fork = tmp_path_factory.mktemp("ranks"), multiprocessing.get_context("fork")
    processes = [fork.Process(target=as_rank, args=(rank, cases, folder), daemon=True) for rank in (0, 1)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(120)
        assert process.exitcode == 0
    return [torch.load(folder / f"{rank}.pt") for rank in (0, 1)]


@pytest.mark.parametrize("name", CASES)
def test_two_ranks_get_the_gradients_of_one_process(name, cases, by_rank):
    first, second = (results[name] for results in by_rank)
    assert all(each.equal(second[key]) for key, each in first.items())
    assert_alike(first, outcome(*learner_of(cases[name])))


@pytest.mark.parametrize("name", CASES)
def test_passes_add_up_to_the_gradients_of_one(name, cases, monkeypatch):
    outcomes = []
    for pixels in (10**9, 2 * cases[name][0].example_pixels):
        monkeypatch.setattr(learner, "_PIXELS_PER_PASS", pixels)
        taught, batch = learner_of(cases[name])
        taught._task.example_pixels = cases[name][0].example_pixels
        for layer in taught.model.modules():
            layer.training &= not isinstance(layer, nn.BatchNorm2d)  # which sees one pass at a time
        outcomes.append(outcome(taught, batch))
    assert_alike(*outcomes)


class NoUploads(TorchDispatchMode):
    """The meta device stands for a GPU. Reading a value back from it fails by itself."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        tensors = [each for each in tree_leaves((args, kwargs, result)) if torch.is_tensor(each)]
        is_mixed = any(each.is_meta for each in tensors) and any(
            each.is_cpu and each.ndim for each in tensors
        )
        assert not is_mixed or kwargs.get("non_blocking"), function
        return result


class NoConstants(TorchFunctionMode):
    """These upload Python's numbers, and wait until that is done."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        assert function not in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor) or result.is_cpu
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and args[0].is_meta:
            indices = args[1] if isinstance(args[1], tuple) else [args[1]]
            assert not any(
                isinstance(each, list) or getattr(each, "dtype", 0) == torch.bool for each in indices
            )
        return result


@pytest.fixture
def meta_as_gpu(monkeypatch):
    interface = pytest.importorskip("triton.runtime").KernelInterface
    monkeypatch.setattr(interface, "__getitem__", lambda kernel, grid: lambda *args, **options: None)
    monkeypatch.setattr(kernels, "_triton_runs_on", lambda device: device.type == "meta")
    monkeypatch.setattr(torch, "autocast", lambda *args, **options: nullcontext())
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda each: None)
    monkeypatch.setattr(nn.utils, "clip_grad_norm_", lambda *args, foreach: clip_grad_norm_(*args))


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("panoptic", *OF_TRANSFORMERS)])
def test_a_step_never_waits_for_the_device(name, cases, meta_as_gpu):
    taught, batch = learner_of(cases[name], "meta")
    with NoUploads(), NoConstants():
        assert taught.step(batch, 1e-3).is_meta


def test_a_bad_step_and_all_after_it_leave_the_weights_alone(cases):
    taught, batch = learner_of(cases["pretrain"])
    assert taught.step(batch, 1e-3).isfinite()
    before = copy.deepcopy(taught.tensors())
    hook = taught.model.head.bias.register_hook(lambda gradient: gradient * math.inf)
    assert taught.step(batch, 1e-3).isnan()
    hook.remove()
    assert taught.step(batch, 1e-3).isnan()
    assert all(each.equal(before[name]) for name, each in taught.tensors().items())


def test_a_narrow_shortcut_is_rewritten_with_the_same_results():
    shortcut, maps = nn.Conv2d(8, 16, 1, 2), torch.randn(2, 8, 7, 10)
    expected = shortcut(maps)
    subsample_before_narrow_shortcuts(shortcut)
    assert shortcut.stride == (1, 1) and torch.allclose(shortcut(maps), expected, atol=1e-6)
