"""transformers' VideoMAE, with the class token and learnt positions that image weights need.

`cvtool models export` copies this file beside the weights. Load them with `trust_remote_code=True`.
"""

from typing import Any

import torch
import transformers
from torch import Tensor, nn


class InflatedConfig(transformers.VideoMAEConfig):
    model_type = "inflated_videomae"


class Embeddings(nn.Module):
    def __init__(self, plain: Any) -> None:
        super().__init__()
        self.steps = plain.config.num_frames // plain.config.tubelet_size
        self.patch_embeddings, self.num_patches = plain.patch_embeddings, plain.num_patches
        self.class_token = nn.Parameter(torch.zeros(plain.config.hidden_size))
        self.positions = nn.Parameter(torch.zeros(plain.num_patches, plain.config.hidden_size))

    def forward(self, pixel_values: Tensor, bool_masked_pos: Tensor | None) -> Tensor:
        """The class token once for each step of time, then the visible patches."""
        tokens = self.patch_embeddings(pixel_values) + self.positions
        if bool_masked_pos is not None:
            tokens = tokens[~bool_masked_pos].unflatten(0, (len(tokens), -1))
        return torch.cat([self.class_token.expand(len(tokens), self.steps, -1), tokens], 1)


def _inflate(model: Any) -> int:
    model.embeddings = embeddings = Embeddings(model.embeddings)
    return int(embeddings.steps)


class InflatedModel(transformers.VideoMAEModel):
    config_class = InflatedConfig

    def __init__(self, config: InflatedConfig) -> None:
        super().__init__(config)
        _inflate(self)


class InflatedForVideoClassification(transformers.VideoMAEForVideoClassification):
    config_class = InflatedConfig

    def __init__(self, config: InflatedConfig) -> None:
        super().__init__(config)
        _inflate(self.videomae)


class InflatedForPreTraining(transformers.VideoMAEForPreTraining):
    config_class = InflatedConfig

    def __init__(self, config: InflatedConfig) -> None:
        super().__init__(config)
        steps = _inflate(self.videomae)
        self.encoder_to_decoder.register_forward_pre_hook(lambda layer, inputs: inputs[0][:, steps:])
