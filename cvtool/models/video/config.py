"""The sizes of a video transformer."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class VideoConfig:
    frames: int
    size: int
    patch: int = 16
    tubelet: int = 2
    """Frames per token."""
    width: int
    depth: int
    heads: int
    hidden: int
    eps: float = 1e-6
    like_image_model: bool = False
    """Adds what image weights cannot do without: a class token, learnt positions and layer scales."""
    norms_tokens: bool = True
    """Whether the last layer norm is of each token. If not, a classifier's is of their mean."""
    decoder_width: int = 0
    decoder_depth: int = 0
    decoder_heads: int = 0
    decoder_hidden: int = 0
    normalises_targets: bool = True

    @property
    def grid(self) -> tuple[int, int, int]:
        """Tokens along time, down and across."""
        return self.frames // self.tubelet, self.size // self.patch, self.size // self.patch

    @property
    def extent(self) -> dict[str, Any]:
        return {"frames": self.frames, "size": self.size}

    @property
    def token_values(self) -> int:
        return self.tubelet * self.patch**2 * 3
