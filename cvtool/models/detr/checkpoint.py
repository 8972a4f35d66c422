"""Reads DETR checkpoints in the layout that transformers publishes and saves."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cvtool.errors import CvtoolError
from cvtool.models.detr.backbone import fold_batch_norms
from cvtool.models.detr.config import DetrConfig
from cvtool.models.detr.network import Detr
from cvtool.models.stages import StagedNetwork
from cvtool.models.weights import load_strictly, read_weights, renamed

RENAMES = [
    (r"^model\.backbone\.(conv_encoder\.)?model\.", "trunk.backbone."),
    (r"^model\.input_projection\.", "trunk.projection."),
    (r"^model\.query_position_embeddings\.weight", "trunk.transformer.queries"),
    (r"^model\.decoder\.layernorm\.", "trunk.transformer.norm."),
    (r"^model\.(encoder|decoder)\.layers\.", r"trunk.transformer.\1."),
    (r"\.self_attn", ".self_attention"),
    (r"\.encoder_attn", ".cross_attention"),
    (r"\.(mlp\.)?(fc\d)\.", r".feed_forward.\2."),
    (r"\.final_layer_norm\.", ".feed_forward.norm."),
    (r"_layer_norm\.", ".norm."),
    (r"\.o_proj\.", ".out_proj."),
    (r"^class_labels_classifier\.", "heads.classes."),
    (r"^bbox_predictor\.layers\.0\.", "heads.boxes.0."),
    (r"^bbox_predictor\.layers\.1\.", "heads.boxes.3."),
    (r"^bbox_predictor\.layers\.2\.", "heads.boxes.6."),
]

# Settings that change the result without changing any tensor's shape, so strict loading misses them.
REQUIRED_SETTINGS = {"activation_function": "relu", "position_embedding_type": "sine"}


def load_detr(folder: Path) -> Detr:
    try:
        detr = Detr(_read_config(json.loads((folder / "config.json").read_bytes())))
    except (KeyError, ValueError, RuntimeError) as error:
        raise CvtoolError(
            f"{folder / 'config.json'} does not describe a DETR on a timm ResNet ({error!r})"
        ) from error
    load_strictly(detr, renamed(read_weights(folder), RENAMES), folder)
    fold_batch_norms(detr.trunk.backbone)
    return detr.eval()


def load_detector(folder: Path, class_ids: Sequence[int]) -> StagedNetwork:
    return load_detr(folder).detector(class_ids)


def _read_config(saved: dict[str, Any]) -> DetrConfig:
    required = REQUIRED_SETTINGS | {"decoder_attention_heads": saved["encoder_attention_heads"]}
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
    )
