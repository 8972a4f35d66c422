"""Tiny models with random weights, and the two ways to run one."""

import json
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file
from skimage import data

from cvtool.backends.hardware import Hardware
from cvtool.backends.onnx_graph import cast, new_graph
from cvtool.export.onnx_file import onnx_file
from cvtool.export.ports import Port
from cvtool.media.image import ImageFrame
from cvtool.model_spec import ModelSpec
from cvtool.models.trainable import Blueprint
from cvtool.records import Record

CLASSES = {3: "ant", 7: "bee", 9: "sky"}
SIZE = Port("size", np.int64, (2,), "")
VIT = {"encoder": "test_vit", "encoder_options": {"img_size": 64, "depth": 3}}


@cache
def photo(size):
    return np.array(Image.fromarray(data.astronaut()).resize(size))


def save_run(folder, task, architecture, **fields):
    """Its batch norms and its head are fitted to a photo, so that every class is found."""
    usual = {"encoder": "test_resnet", "classes": CLASSES, "mean": (0.5, 0.4, 0.4), "std": (0.2, 0.3, 0.2)}
    spec = ModelSpec(task=task, architecture=architecture, **usual | fields)
    torch.manual_seed(0)
    model = Blueprint(**spec.blueprint).build().requires_grad_(False)
    for name, weight in model.named_parameters():
        weight += torch.randn_like(weight) * (0.1 if weight.ndim == 1 else 0.01)
        if "cross_attention.q_proj" in name:  # so that DETR's queries look at different places
            weight *= 30
    for layer in model.modules():
        layer.momentum = 1
    heads = [model.head.classes] if architecture == "detr" else model.head.modules()
    for head in (each for each in heads if hasattr(each, "bias")):
        head.register_forward_hook(_standardise)
    tensors = [torch.from_numpy(photo((128, 96) if not spec.fixed_side else (64, 64)))[None]]
    for stage in model.stages() if task != "classify" else ():
        tensors = stage(*tensors)
    Path(folder).mkdir()
    Path(folder, "model.json").write_bytes(msgspec.json.encode(spec))
    save_file(
        {name: each.contiguous() for name, each in model.state_dict().items()}, f"{folder}/model.safetensors"
    )
    return folder


def _standardise(head, inputs, outputs):
    samples = outputs.movedim(1 if outputs.ndim == 4 else -1, 0).flatten(1)
    head.weight.movedim(0, -1).div_(samples.std(1))
    head.bias.sub_(samples.mean(1)).div_(samples.std(1))


def save_sam(folder):
    torch.manual_seed(0)
    hiera = {"hidden_size": 8, "image_size": [128, 128], "embed_dim_per_stage": [8, 16, 32, 64]}
    hiera |= {"blocks_per_stage": [1, 1, 1, 1], "global_attention_blocks": []}
    vision = {
        "backbone_config": transformers.Sam2HieraDetConfig(**hiera),
        "backbone_channel_list": [64, 32, 16, 8],
        "fpn_hidden_size": 32,
    }
    config = transformers.Sam2Config(
        vision_config=vision | {"backbone_feature_sizes": [[32, 32], [16, 16], [8, 8]]},
        prompt_encoder_config={"hidden_size": 32, "image_size": 128},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 32, "num_attention_heads": 2},
    )
    model = transformers.Sam2Model(config)
    for weight in model.parameters():
        weight.data += torch.randn_like(weight) * 0.1
    model.save_pretrained(folder)
    return folder


def session_of(content):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options)


class Exported:
    def __init__(self, content):
        onnx.checker.check_model(content)
        self._session = session_of(content)
        self.metadata = self._session.get_modelmeta().custom_metadata_map

    @classmethod
    def of(cls, request, task=None):
        return cls(onnx_file(request, task))

    def __call__(self, **inputs):
        results = dict(
            zip(json.loads(self.metadata["outputs"]), self._session.run(None, inputs), strict=True)
        )
        assert list(results) == [output.name for output in self._session.get_outputs()]
        return results


def loaded(predictor):
    predictor.load(Hardware("cpu", "fp32", threads=1))
    return predictor


def compiled(function, *ports):
    with new_graph("test") as graph:
        graph.outputs.append(cast(function(*(port.as_input() for port in ports)), np.float32))
        graph.outputs[0].dtype, graph.outputs[0].shape = ir.DataType.FLOAT, None
    session = session_of(ir.to_proto(ir.Model(graph, ir_version=8)).SerializeToString())
    return lambda *arrays: session.run(None, {p.name: a for p, a in zip(ports, arrays, strict=True)})[0]


def frame_of(pixels):
    return ImageFrame(Image.fromarray(pixels))


def record_of(predictor, pixels):
    record = Record(path="picture")
    predictor.predict(record, frame_of(pixels))
    return record
