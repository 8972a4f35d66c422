"""SAM's prompt encoder and mask decoder, for boxes."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import Sam2Model

from cvtool.models.sam.attention import attend_to_image, attend_to_tokens
from cvtool.models.stages import Stage


class BoxEncoder(Stage):
    needs_fp32 = True
    free_axes = {0: (1,)}

    def __init__(self, sam: Sam2Model) -> None:
        super().__init__()
        self.prompt_encoder = sam.prompt_encoder

    def forward(self, boxes: Tensor) -> tuple[Tensor]:
        """(B, N, 4) xyxy boxes, in pixels of the encoder's input, to (B, N, 3, C) prompts."""
        return (self.prompt_encoder(None, None, boxes, None)[0],)


class MaskDecoder(Stage):
    free_axes = {0: (1,)}
    positions: Tensor
    output_tokens: Tensor

    def __init__(self, sam: Sam2Model) -> None:
        super().__init__()
        self.decoder: Any = sam.mask_decoder
        self.register_buffer(
            "positions", sam.get_image_wide_positional_embeddings().flatten(2).transpose(-1, -2).contiguous()
        )
        tokens = (self.decoder.obj_score_token, self.decoder.iou_token, self.decoder.mask_tokens)
        self.register_buffer("output_tokens", torch.cat([embedding.weight for embedding in tokens]))

    def forward(self, prompts: Tensor, fine: Tensor, middle: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor]:
        """(B, N, 3, C) prompts and the encoder's features to four candidate masks for each box.

        Gives their (B, N, 4, cells) logits, in the encoder's order, and their (B, N, 4) predicted quality.
        """
        decoder = self.decoder
        start = torch.cat([self.output_tokens.expand(*prompts.shape[:2], -1, -1), prompts], 2)
        tokens, image = self._exchange(start, coarse[:, None])

        image = _upscaled(image, decoder.upscale_conv1) + middle[:, None]
        norm = decoder.upscale_layer_norm
        image = image.unflatten(3, (4, norm.normalized_shape[0]))
        image = functional.gelu(
            functional.layer_norm(image, norm.normalized_shape, norm.weight, norm.bias, norm.eps)
        )
        image = functional.gelu(_upscaled(image, decoder.upscale_conv2).flatten(3) + fine[:, None])

        filters = [
            mlp(tokens[:, :, 2 + index]) for index, mlp in enumerate(decoder.output_hypernetworks_mlps)
        ]
        cells = image.unflatten(3, (16, decoder.upscale_conv2.out_channels)).flatten(2, 3)
        logits = torch.stack(filters, 2) @ cells.transpose(2, 3)
        return logits, decoder.iou_prediction_head(tokens[:, :, 1])

    def _exchange(self, start: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        """The two-way transformer. Until the first layer has changed it, all boxes share one image."""
        transformer = self.decoder.transformer
        tokens = start
        for layer in transformer.layers:
            if layer.skip_first_layer_pe:
                tokens = layer.self_attn(tokens, tokens, tokens)[0]
            else:
                tokens = tokens + layer.self_attn(tokens + start, tokens + start, tokens)[0]
            tokens = layer.layer_norm1(tokens)
            placed = image + self.positions
            tokens = layer.layer_norm2(
                tokens + attend_to_image(layer.cross_attn_token_to_image, tokens + start, placed, image)
            )
            tokens = layer.layer_norm3(tokens + layer.mlp(tokens))
            image = layer.layer_norm4(
                image + attend_to_tokens(layer.cross_attn_image_to_token, placed, tokens + start, tokens)
            )
        update = attend_to_image(
            transformer.final_attn_token_to_image, tokens + start, image + self.positions, image
        )
        return transformer.layer_norm_final_attn(tokens + update), image


class BestMask(Stage):
    """SAM's rule: the first candidate, unless its edge is unsure; then the best of the other three."""

    needs_fp32 = True
    free_axes = {0: (1,), 1: (1,)}

    def __init__(self, sam: Sam2Model) -> None:
        super().__init__()
        self.margin = sam.mask_decoder.dynamic_multimask_stability_delta
        self.least_sure_share = sam.mask_decoder.dynamic_multimask_stability_thresh
        self.side = sam.backbone_feature_sizes[-1][0]

    def forward(self, logits: Tensor, quality: Tensor) -> tuple[Tensor]:
        """The decoder's candidates to (B, N, S/4, S/4) logits."""
        first = logits[:, :, 0]
        sure, possible = (first > self.margin).sum(2), (first > -self.margin).sum(2)
        choice = torch.where(sure >= self.least_sure_share * possible, 0, 1 + quality[:, :, 1:].argmax(2))
        chosen = functional.one_hot(choice, 4).float()[:, :, None] @ logits
        quarters = chosen.reshape(-1, self.side, self.side, 2, 2, 2, 2).permute(0, 1, 3, 5, 2, 4, 6)
        return (quarters.reshape(logits.shape[0], -1, 4 * self.side, 4 * self.side),)


def _upscaled(tokens: Tensor, convolution: Any) -> Tensor:
    """A 2×2 transposed convolution is a linear layer that gives each token's four cells in a row."""
    return functional.linear(
        tokens, convolution.weight.permute(2, 3, 1, 0).flatten(0, 2), convolution.bias.repeat(4)
    )
