"""Layer-wise rate decay: the nearer a layer is to the pixels, the less it changes."""

_DECAY = 0.8


def layer_share(parameter: str, depth: int) -> float:
    """For a parameter of the encoder, by its name in the whole model."""
    _, part, *rest = parameter.split(".")
    layer = int(rest[0]) + 1 if part == "blocks" else depth + 1 if part == "norm" else 0
    return _DECAY ** (depth + 1 - layer)
