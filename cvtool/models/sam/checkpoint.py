"""Reads SAM 2 checkpoints in transformers' layout."""

import json
from pathlib import Path
from typing import cast

import torch
import transformers
from transformers import Sam2Config, Sam2Model

from cvtool.models.sam.decoder import BestMask, BoxEncoder, MaskDecoder
from cvtool.models.sam.encoder import ImageEncoder
from cvtool.models.stages import StagedNetwork
from cvtool.models.weights import load_strictly, read_weights


def load_sam(folder: Path) -> Sam2Model:
    transformers.logging.set_verbosity_error()
    sam = Sam2Model(Sam2Config.from_dict(json.loads((folder / "config.json").read_bytes())))
    # The published files also hold the memory that follows objects through a video.
    parts = {name.split(".")[0] for name in sam.state_dict()}
    weights = {name: tensor for name, tensor in read_weights(folder).items() if name.split(".")[0] in parts}
    load_strictly(sam, weights, folder)
    return sam.eval().requires_grad_(False)


def load_image_encoder(folder: Path) -> StagedNetwork:
    sam = load_sam(folder)
    side = cast(int, sam.prompt_encoder.input_image_size)
    return StagedNetwork([ImageEncoder(sam)], (torch.zeros(1, side, side, 3, dtype=torch.uint8),))


def load_box_encoder(folder: Path) -> StagedNetwork:
    return StagedNetwork([BoxEncoder(load_sam(folder))], (torch.zeros(1, 2, 4),))


def load_mask_decoder(folder: Path) -> StagedNetwork:
    sam = load_sam(folder)
    width, (rows, columns) = sam.hidden_dim, sam.backbone_feature_sizes[-1]
    features = [torch.zeros(1, rows * columns, depth) for depth in (2 * width, width, width)]
    return StagedNetwork([MaskDecoder(sam), BestMask(sam)], (torch.zeros(1, 2, 3, width), *features))
