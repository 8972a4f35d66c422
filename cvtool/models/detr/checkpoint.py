"""Reads DETR checkpoints: a run's, or one in the layout that transformers publishes and saves."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from cvtool.errors import CvtoolError
from cvtool.models.detr.config import DetrConfig
from cvtool.models.detr.network import Detr
from cvtool.models.stages import StagedNetwork
from cvtool.models.trainable import Blueprint
from cvtool.models.weights import load_strictly, read_weights, renamed

_DETECTOR_RENAMES = [
    (r"^detr\.", ""),
    (r"^model\.backbone\.(conv_encoder\.)?model\.", "encoder.network."),
    (r"^model\.input_projection\.", "transformer.projection."),
    (r"^model\.query_position_embeddings\.weight", "transformer.queries"),
    (r"^model\.decoder\.layernorm\.", "transformer.norm."),
    (r"^model\.(encoder|decoder)\.layers\.", r"transformer.\1."),
    (r"\.self_attn", ".self_attention"),
    (r"\.encoder_attn", ".cross_attention"),
    (r"\.(mlp\.)?(fc\d)\.", r".feed_forward.\2."),
    (r"\.final_layer_norm\.", ".feed_forward.norm."),
    (r"_layer_norm\.", ".norm."),
    (r"\.o_proj\.", ".out_proj."),
    (r"^class_labels_classifier\.", "head.classes."),
    *((rf"^bbox_predictor\.layers\.{layer}\.", f"head.boxes.{3 * layer}.") for layer in range(3)),
]
_BLOCKS = {"entry": "conv1", "blocks.0": "conv2"} | {
    f"blocks.{n + 1}": f"fpn_stages.{n}.refine" for n in range(3)
}
# Each part has the name of the original code, or that of transformers 5.
_MASK_RENAMES = [
    (r"^bbox_attention\.([qk])_(linear|proj)", r"mask_head.\1_proj"),
    (r"^mask_head\.(out_lay|output_conv)", "mask_head.output"),
    *(
        (rf"^mask_head\.(adapter{n + 1}|fpn_stages\.{n}\.fpn_adapter)", f"mask_head.adapters.{n}")
        for n in range(3)
    ),
    *(
        (rf"^mask_head\.({old}{number}|{theirs}\.{part})", f"mask_head.{ours}.{part}")
        for number, (ours, theirs) in enumerate(_BLOCKS.items(), 1)
        for old, part in (("lay", "conv"), ("gn", "norm"))
    ),
]

# Settings that change the result without changing any tensor's shape, so strict loading misses them.
_REQUIRED_SETTINGS = {"activation_function": "relu", "position_embedding_type": "sine"}


def load_detr(folder: Path, blueprint: Mapping[str, Any] | None = None) -> Detr:
    """A run comes with the fields of its `Blueprint`."""
    if blueprint:
        detr = Blueprint(**blueprint).load(folder)
        assert isinstance(detr, Detr)
        return detr.eval()
    detr = Detr(read_config(folder))
    weights = renamed(read_weights(folder), _DETECTOR_RENAMES + _MASK_RENAMES)
    # Theirs is a 1×1 convolution.
    weights |= {name: each.flatten(1) for name, each in weights.items() if name.endswith("projection.weight")}
    load_strictly(detr, weights, folder)
    detr.encoder.fold_batch_norms()
    return detr.eval()


def load_detector(
    folder: Path, blueprint: Mapping[str, Any] | None, slots: Sequence[int], extra: str | None
) -> StagedNetwork:
    example = torch.zeros(1, 96, 128, 3, dtype=torch.uint8)
    return StagedNetwork(load_detr(folder, blueprint).stages(slots, extra), (example,))


def load_mask_head(folder: Path, blueprint: Mapping[str, Any] | None) -> StagedNetwork:
    detr = load_detr(folder, blueprint)
    trunk, detections = detr.stages()
    with torch.no_grad():
        example = detections(*trunk(torch.zeros(1, 96, 128, 3, dtype=torch.uint8)))[3:]
    return StagedNetwork(detr.networks()["mask_network"], example)


def read_config(folder: Path) -> DetrConfig:
    try:
        return _config_from(json.loads((folder / "config.json").read_bytes()))
    except (KeyError, ValueError) as error:
        raise CvtoolError(
            f"{folder / 'config.json'} does not describe a DETR on a timm ResNet ({error!r})"
        ) from error


def _config_from(saved: dict[str, Any]) -> DetrConfig:
    required = _REQUIRED_SETTINGS | {"decoder_attention_heads": saved["encoder_attention_heads"]}
    for setting, value in required.items():
        if saved.get(setting, value) != value:
            raise ValueError(f"{setting} must be {value}")
    backbone = saved.get("backbone_config") or saved
    return DetrConfig(
        class_slots=len(saved["id2label"]),
        backbone=backbone["backbone"],
        dilated=backbone.get("output_stride") == 16 or backbone.get("dilation", False),
        width=saved["d_model"],
        heads=saved["encoder_attention_heads"],
        feed_forward_width=saved["encoder_ffn_dim"],
        encoder_layers=saved["encoder_layers"],
        decoder_layers=saved["decoder_layers"],
        queries=saved["num_queries"],
        masks="DetrForSegmentation" in saved.get("architectures", ()),
    )
