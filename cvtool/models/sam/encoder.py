"""SAM's image encoder, Hiera."""

from typing import Any

from torch import Tensor, nn
from transformers import Sam2Model

from cvtool.models.layers import Normalize
from cvtool.models.sam.hiera import Block, linear_of, on_grid
from cvtool.models.stages import Stage


class ImageEncoder(Stage):
    positions: Tensor

    def __init__(self, sam: Sam2Model) -> None:
        super().__init__()
        hiera, neck = sam.vision_encoder.backbone, sam.vision_encoder.neck
        self.normalize = Normalize()
        self.patches = hiera.patch_embed
        self.register_buffer("positions", hiera._get_pos_embed(sam.backbone_feature_sizes[0]).contiguous())
        self.blocks = nn.ModuleList(map(Block, hiera.blocks))
        self.stage_ends = hiera.stage_ends
        coarsest, coarse, middle, fine = neck.convs
        self.fine = _as_linear(fine, sam.mask_decoder.conv_s0)
        self.middle = _as_linear(middle, sam.mask_decoder.conv_s1)
        self.coarse, self.coarsest = _as_linear(coarse), _as_linear(coarsest)
        # There is never a memory of earlier frames, nor a mask among the prompts.
        self.coarse.bias.data += (
            sam.no_memory_embedding.flatten() + sam.prompt_encoder.no_mask_embed.weight[0]
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(B, S, S, 3) uint8 RGB to features at strides 4, 8 and 16, each grouped as `_by_token` says."""
        patches = self.patches(self.normalize(pixels))
        tokens = (patches.flatten(1, 2) + self.positions.flatten(1, 2)).reshape(patches.shape)
        stages = []
        for index, block in enumerate(self.blocks):
            tokens = block(tokens)
            if index in self.stage_ends:
                stages.append(tokens)
        context = on_grid(self.coarsest, stages[3])[:, :, None, :, None]
        coarse = (_quartered(on_grid(self.coarse, stages[2])) + context).flatten(1, 4)
        fine, middle = on_grid(self.fine, stages[0]), on_grid(self.middle, stages[1])
        return _by_token(fine, 2), _by_token(middle, 1), coarse


def _quartered(grid: Tensor) -> Tensor:
    """(B, H, W, C) as (B, H/2, 2, W/2, 2, C)."""
    batch, height, width, channels = grid.shape
    return grid.reshape(batch, height // 2, 2, width // 2, 2, channels)


def _by_token(grid: Tensor, doublings: int) -> Tensor:
    """(B, H, W, C) to (B, tokens, cells · C): the cells under each stride-16 token, quarter by quarter."""
    for _ in range(doublings):
        grid = _quartered(grid).transpose(2, 3).flatten(3)
    return grid.flatten(1, 2)


def _as_linear(first: Any, second: Any = None) -> nn.Linear:
    """One 1×1 convolution, or two in a row, as a single layer on channels-last input."""
    weight, bias = first.weight.flatten(1), first.bias
    if second is not None:
        weight, bias = second.weight.flatten(1) @ weight, second.weight.flatten(1) @ bias + second.bias
    return linear_of(weight, bias)
