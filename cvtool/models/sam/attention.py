"""Attention between a box's nine tokens and the image's 4,096, without projecting the image.

Each projection of the image is moved onto the few tokens instead, which halves the work. Tokens are
(B, N, T, C); the image is (B, N, P, C), or (B, 1, P, C) while all boxes share it.
"""

from typing import Any

from torch import Tensor


def attend_to_image(attention: Any, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """What `attention` gives for token queries. The keys' bias cancels in the softmax."""
    scaled = _heads(attention, attention.q_proj(queries)) * attention.scaling
    probes = (scaled @ _by_head(attention, attention.k_proj.weight)).flatten(2, 3)
    mixed = (probes @ keys.transpose(2, 3)).softmax(-1) @ values
    mixed = mixed.unflatten(2, (attention.num_attention_heads, -1))
    projected = mixed @ _by_head(attention, attention.v_proj.weight).transpose(1, 2)
    return attention.o_proj(projected.transpose(2, 3).flatten(3) + attention.v_proj.bias)


def attend_to_tokens(attention: Any, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """What `attention` gives for image queries."""
    scaled = _heads(attention, attention.k_proj(keys)) * attention.scaling
    probes = (scaled @ _by_head(attention, attention.q_proj.weight)).flatten(2, 3)
    offsets = (scaled @ _by_head(attention, attention.q_proj.bias)).flatten(2, 3)
    logits = probes @ queries.transpose(2, 3) + offsets
    weights = logits.unflatten(2, (attention.num_attention_heads, -1)).softmax(3).flatten(2, 3)
    updates = _heads(attention, attention.v_proj(values)) @ _by_head(attention, attention.o_proj.weight.t())
    return weights.transpose(2, 3) @ updates.flatten(2, 3) + attention.o_proj.bias


def _heads(attention: Any, tokens: Tensor) -> Tensor:
    return tokens.unflatten(3, (attention.num_attention_heads, attention.head_dim)).transpose(2, 3)


def _by_head(attention: Any, weight: Tensor) -> Tensor:
    return weight.reshape(attention.num_attention_heads, attention.head_dim, -1)
