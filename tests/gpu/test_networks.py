"""The GPU back end against plain torch on the CPU."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from cvtool.backends import torch_graphs
from cvtool.backends.gpu_network import Fitting
from cvtool.backends.hardware import Hardware
from cvtool.backends.torch_gpu import TorchGpuNetwork, usual_batch_size
from cvtool.backends.torch_network import TorchNetwork
from cvtool.models import kernels
from cvtool.models.folding import fold_batch_norms
from cvtool.models.stages import CanvasStage, Stage, StagedNetwork
from tests.gpu.networks import DETR, KINDS, random_model, random_network, random_sam, with_statistics

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CPU = Hardware("cpu", "fp32", 1)


def on_gpu(network, precision="fp32", batch_size=2, **options):
    return TorchGpuNetwork(copy.deepcopy(network), Hardware("cuda", precision, 1, batch_size, **options))


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def assert_near(found, expected, share):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if ours.dtype.kind == "f":
            assert np.linalg.norm(ours - theirs) <= share * np.linalg.norm(theirs)


def graph_count(gpu):
    return sum(map(len, gpu.graphs._graphs.values()))


class Applying(Stage):
    def __init__(self, *layers):
        super().__init__()
        self.layers = layers
        self.modules_among_them = nn.ModuleList(each for each in layers if isinstance(each, nn.Module))

    def forward(self, tensor):
        for layer in self.layers:
            tensor = layer(tensor)
        return (tensor,)


def applying(*layers):
    return StagedNetwork([Applying(*layers)], ()).eval()


@pytest.mark.parametrize(
    "precision, share", [("fp32", 1e-3), ("auto", 0.03), pytest.param("bf16", 0.2, marks=needs_gpu)]
)
@pytest.mark.parametrize("kind", KINDS)
def test_plain_runs_and_replays_equal_the_cpu(gpu, kind, precision, share):
    network = random_network(kind)
    ours, reference = on_gpu(network, precision, batch_size=1), TorchNetwork(network, CPU)
    for seed in range(4):
        pixels = noise(network.example_inputs[0].shape[1:], seed)
        # A step of ColorRL builds on bits that rounding can flip.
        assert_near(ours(pixels), reference(pixels), share * (10 if kind == "colorrl" else 1))
    assert graph_count(gpu) == 1


@pytest.mark.parametrize("options", [{}, {"dilated": True}], ids=str)
def test_detr_on_a_canvas_equals_detr_alone(gpu, options):
    network = StagedNetwork(random_model("detr", "resnet26", DETR | options).stages()[:1], ())
    assert isinstance(network.stages[0].for_gpu(), CanvasStage)
    ours, reference = on_gpu(network, batch_size=1), TorchNetwork(network, CPU)
    for shape in ((33, 97, 3), (160, 64, 3), (1, 1, 3), (95, 160, 3)):
        assert_near(ours(noise(shape)), reference(noise(shape)), 1e-4)
    assert graph_count(gpu) == 1


def test_results_do_not_depend_on_neighbours(gpu):
    network = random_network("unet")
    pictures = [noise((64, 64 + 16 * (seed % 2), 3), seed) for seed in range(12)]
    alone = on_gpu(network, "auto", one_picture=True)
    expected = [alone(picture) for picture in pictures]
    assert graph_count(gpu) == 0
    with ThreadPoolExecutor(8) as callers:
        np.testing.assert_equal(list(callers.map(on_gpu(network, "auto"), pictures)), expected)


def test_a_fitting_is_resized_and_padded(gpu):
    pixels = noise((20, 30, 3))
    (found,) = on_gpu(applying()).run([Fitting(pixels, (17, 9), (24, 12), (3, 2), 128)], None)
    resized = np.array(Image.fromarray(pixels).resize((17, 9), Image.Resampling.BILINEAR), int)
    np.testing.assert_array_equal(found, np.pad(resized, ((2, 1), (3, 4), (0, 0)), constant_values=128))


def test_one_picture_gets_the_same_results_without_triton(gpu, monkeypatch):
    def results(**options):
        network = on_gpu(applying(), **options)
        (pixels,) = network.run([Fitting(noise((20, 30, 3)), (17, 9), (17, 9))], None)
        return pixels, network.upsample_and_decide(pixels.astype(np.float32), (0, 1, 3, 9), (7, 31), None)

    expected = results()
    monkeypatch.setattr(kernels, "_triton_runs_on", lambda device: pytest.fail("Triton was asked"))
    np.testing.assert_equal(results(one_picture=True), expected)


def test_torch_gives_its_cache_back_when_a_library_finds_no_memory(gpu, monkeypatch):
    def create_handle(tensor):
        if not emptyings:
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")
        return tensor

    emptyings = []
    monkeypatch.setattr(gpu.cuda, "empty_cache", lambda: emptyings.append(True))
    assert on_gpu(applying(create_handle))(np.array([7]))[0] == 7


def test_held_outputs_outlast_later_batches(gpu):
    doubling, negating = on_gpu(applying(lambda x: 2 * x)), on_gpu(applying(torch.neg))
    held = [doubling.run([np.full((2, 1, 1), [[[1]], [[value]]], np.float32)], 0)[0] for value in range(5)]
    assert {each.device for each in held} == {gpu.cuda.device}
    assert [negating(each[1:])[0].item() for each in held] == [0, -2, -4, -6, -8]
    winners = [doubling.upsample_and_decide(each, (0, 0, 1, 1), (1, 1), None).item() for each in held]
    assert winners == [0, 0, 1, 1, 1]


def test_only_a_picture_that_overflows_fp16_runs_in_fp32(gpu):
    layer = nn.Linear(1, 1, bias=False)
    nn.init.constant_(layer.weight, 1000)
    network = applying(layer)
    for ours in (on_gpu(network, "auto"), TorchNetwork(network, Hardware("cpu", "fp16", 1))):
        assert ours(np.float32([100]))[0] == 100_000
        assert ours(np.float32([1.0001]))[0] == 1000


def test_graphs_are_few_and_only_for_shapes_that_recur(gpu, monkeypatch):
    monkeypatch.setattr(torch_graphs, "MOST_GRAPHS", 2)
    network, counts = on_gpu(applying(torch.neg)), []
    for value, length in enumerate([1, 2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3]):
        assert network(np.full(length, value))[0].tolist() == [-value] * length
        counts.append(graph_count(gpu))
    assert counts == [0] * 6 + [1] + [2] * 5


def test_foreign_code_is_never_captured(gpu):
    network = applying(lambda x: x + x.max().item())
    network.trials = [(torch.zeros(1, 1),)]
    ours = on_gpu(network)
    assert [ours(np.array([value]))[0] for value in range(4)] == [0, 2, 4, 6]
    assert graph_count(gpu) == 0


def test_a_network_that_cannot_be_captured_runs_plainly(gpu, device):
    def refuse(work):
        raise RuntimeError("called a synchronizing CUDA operation")

    if device.type == "cpu":
        gpu.cuda.capture = refuse
    network = on_gpu(applying(lambda x: x + x.max().item()))
    assert [network(np.array([value]))[0] for value in range(5)] == [0, 2, 4, 6, 8]
    assert graph_count(gpu) == 0


@needs_gpu
def test_a_batch_that_the_card_cannot_hold_shrinks(gpu):
    third = torch.cuda.mem_get_info()[0] // 3
    network = applying(lambda x: x + x.new_zeros((len(x), third), dtype=torch.uint8)[:, :1])
    ours = on_gpu(network, batch_size=8)
    assert [ours(np.array([value]))[0] for value in range(5)] == list(range(5))
    gpu.graphs.give_up()
    torch.cuda.empty_cache()


@needs_gpu
def test_sam_equals_the_cpu_with_its_features_held(gpu):
    networks = [StagedNetwork(stages, ()) for stages in random_sam()]
    networks[2].stages.pop(1)  # which candidate is best is a toss-up with random weights
    pixels, boxes = noise((1024, 1024, 3)), np.float32([[10, 20, 500, 700], [300, 0, 900, 400]])
    encode, prompt, decode = (TorchNetwork(each, Hardware("cpu", "fp32", 8)) for each in networks)
    expected = decode(*prompt(boxes), *encode(pixels))
    encode, prompt, decode = (on_gpu(each, "auto") for each in networks)
    for _ in range(4):
        assert_near(decode(*prompt.run([boxes], 0), *encode.run([pixels], 0)), expected, 0.05)
    assert graph_count(gpu) == 3


def test_batch_sizes_follow_the_input_and_the_device():
    assert usual_batch_size([(800, 1440, 3), (2,)], 132) == 4
    assert usual_batch_size([(800, 1440, 3), (2,)], 20) == 1
    assert usual_batch_size([(224, 224, 3)], 132) == usual_batch_size([(0, 4)], 132) == 32


class OnlyOnTheDevice(TorchDispatchMode):
    """Meta tensors have no values, so reading one fails by itself. This also refuses the host's tensors."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        tensors = [each for each in tree_leaves((args, kwargs, result)) if isinstance(each, torch.Tensor)]
        assert all(each.is_meta for each in tensors), function
        return result


def run_without_values(stages, *shapes, dtype=torch.uint8, given=()):
    tensors = [*(torch.empty(shape, dtype=dtype, device="meta") for shape in shapes), *given]
    for stage in [stage.for_gpu().to("meta") for stage in stages]:
        if isinstance(stage, CanvasStage):
            tensors = tensors[0].float(), tensors[0].new_empty((len(tensors[0]), 2), dtype=torch.long)
        with OnlyOnTheDevice():
            tensors = stage(*tensors)
    assert all(len(each) == 2 for each in tensors)
    return tensors


@pytest.mark.parametrize("kind", KINDS)
def test_no_network_needs_the_host(kind):
    model = random_model(*KINDS[kind])
    outputs = run_without_values(model.stages(), (2, 2, 32, 32, 3) if kind == "video" else (2, 160, 160, 3))
    if kind == "panoptic detr":
        run_without_values(model.networks()["mask_network"], given=outputs[3:])
        run_without_values(model.stages(extra="attention"), (2, 64, 64, 3))


def test_sam_does_not_need_the_host():
    with torch.device("meta"):
        encode, prompt, decode = random_sam()
    features = run_without_values(encode, (2, 1024, 1024, 3))
    run_without_values(decode, given=[*run_without_values(prompt, (2, 3, 4), dtype=torch.float32), *features])


def test_a_norm_is_folded_unless_others_read_its_input():
    class Residual(nn.Sequential):
        def forward(self, tensor):
            return tensor + super().forward(tensor)

    pair = nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2))
    network = with_statistics(applying(pair, nn.Conv2d(2, 2, 1), residual := Residual(nn.BatchNorm2d(2))))
    network.example_inputs = (given := torch.randn(1, 2, 3, 3),)
    expected = network.stages[0](given)
    fold_batch_norms(network)
    assert (type(pair[1]), type(residual[0])) == (nn.Identity, nn.BatchNorm2d)
    torch.testing.assert_close(network.stages[0](given), expected)


@pytest.mark.parametrize("kind", ["classifier", "unet", "yolo"])
def test_every_norm_of_the_usual_networks_is_folded(kind):
    fold_batch_norms(network := random_network(kind))
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in network.modules())
