"""Weights to and from transformers' layout for VideoMAE."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor

from cvtool.models.video.config import VideoConfig
from cvtool.models.weights import renamed

# Our name and theirs, from the start of a name or after a block's number.
_PREFIXES = [
    ("encoder.embed.", "videomae.embeddings.patch_embeddings.projection."),
    ("encoder.class_token", "videomae.embeddings.class_token"),
    ("encoder.positions", "videomae.embeddings.positions"),
    ("encoder.blocks.", "videomae.encoder.layer."),
    ("decoder.blocks.", "decoder.decoder_layers."),
    ("decoder.narrow.", "encoder_to_decoder."),
    ("decoder.mask_token", "mask_token"),
]
_IN_BLOCKS = [
    ("attention_norm.", "layernorm_before."),
    ("mlp_norm.", "layernorm_after."),
    ("mix.", "attention.output.dense."),
    ("expand.", "intermediate.dense."),
    ("reduce.", "output.dense."),
]
_QKV = ("query", "key", "value")


def from_transformers(saved: Mapping[str, Tensor], config: VideoConfig) -> dict[str, Tensor]:
    """Whatever does not belong keeps its name, for strict loading to complain of."""
    spelling = [
        (r"^(?=embeddings\.|encoder\.layer\.|layernorm\.)", "videomae."),
        (r"\.q_bias$", ".query.bias"),
        (r"\.v_bias$", ".value.bias"),
    ]
    weights = renamed(saved, spelling + _rules(config, to_theirs=False))
    for block in {
        name.partition("attention.attention.")[0] for name in weights if ".attention.query." in name
    }:
        parts = [f"{block}attention.attention.{part}" for part in _QKV]
        weights[f"{block}qkv.weight"] = matrix = torch.cat([weights.pop(f"{part}.weight") for part in parts])
        absent = matrix.new_zeros(len(matrix) // 3)
        weights[f"{block}qkv.bias"] = torch.cat([weights.pop(f"{part}.bias", absent) for part in parts])
        if config.like_image_model and block.startswith("encoder."):
            weights[f"{block}scales"] = torch.ones(2, config.width)
    weights["encoder.embed.weight"] = weights["encoder.embed.weight"].permute(0, 2, 3, 4, 1).flatten(1)
    if config.decoder_depth:
        weights["decoder.mask_token"] = weights["decoder.mask_token"].flatten()
    return {name: tensor.float() for name, tensor in weights.items()}


def to_transformers(ours: Mapping[str, Tensor], config: VideoConfig) -> dict[str, Tensor]:
    """Layer scales go into the weights that they scale."""
    weights = dict(ours)
    for block in [name.removesuffix("qkv.weight") for name in ours if name.endswith("qkv.weight")]:
        attention = f"{block}attention.attention."
        matrices, biases = (weights.pop(f"{block}qkv.{kind}").chunk(3) for kind in ("weight", "bias"))
        weights |= {f"{attention}{part}.weight": matrix for part, matrix in zip(_QKV, matrices, strict=True)}
        # transformers renames the published names on loading, but only for its own classes.
        query, value = ("query.bias", "value.bias") if config.like_image_model else ("q_bias", "v_bias")
        weights[attention + query], _, weights[attention + value] = biases
        for layer, scale in zip(("mix", "reduce"), weights.pop(f"{block}scales", ()), strict=False):
            weights[f"{block}{layer}.weight"] = ours[f"{block}{layer}.weight"] * scale[:, None]
            weights[f"{block}{layer}.bias"] = ours[f"{block}{layer}.bias"] * scale
    kernel = ours["encoder.embed.weight"].unflatten(1, (config.tubelet, config.patch, config.patch, 3))
    weights["encoder.embed.weight"] = kernel.permute(0, 4, 1, 2, 3)
    if config.decoder_depth:
        weights["decoder.mask_token"] = ours["decoder.mask_token"][None, None]
    is_bare = "head.weight" not in weights
    named = renamed(weights, _rules(config, to_theirs=True) + [(r"^videomae\.", "")] * is_bare)
    return {name: tensor.contiguous().clone() for name, tensor in named.items()}


def _rules(config: VideoConfig, to_theirs: bool) -> list[tuple[str, str]]:
    prefixes = [
        *_PREFIXES,
        ("encoder.norm.", "videomae.layernorm." if config.norms_tokens else "fc_norm."),
        ("head.", "decoder.head." if config.decoder_depth else "classifier."),
    ]
    return [
        (place + re.escape(ours if to_theirs else theirs), theirs if to_theirs else ours)
        for place, pairs in (("^", prefixes), (r"(?<=\d\.)", _IN_BLOCKS))
        for ours, theirs in pairs
    ]
