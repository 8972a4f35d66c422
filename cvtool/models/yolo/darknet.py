"""Reads the numbers of a Darknet .weights file into YOLOv3."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from cvtool.models.stages import StagedNetwork
from cvtool.models.trainable import Blueprint
from cvtool.models.yolo.network import Yolo


def read_darknet(file: Path, blueprint: Blueprint) -> Yolo:
    """`file` is known to have the length that `blueprint` needs, after its header."""
    yolo = blueprint.build()
    assert isinstance(yolo, Yolo)
    parts = [yolo.encoder, *(part for pair in zip(yolo.levels, yolo.head, strict=True) for part in pair)]
    tensors: list[Any] = []
    for layer in (layer for part in parts for layer in part.modules()):
        if isinstance(layer, nn.Conv2d):
            tensors += [layer.weight] if layer.bias is None else [layer.bias, layer.weight]
        elif isinstance(layer, nn.BatchNorm2d):  # stored before the kernel that it follows
            tensors[-1:-1] = [layer.bias, layer.weight, layer.running_mean, layer.running_var]
    lengths = [tensor.numel() for tensor in tensors]
    numbers = torch.from_numpy(np.fromfile(file, "<f4")[-sum(lengths) :])
    for tensor, values in zip(tensors, numbers.split(lengths), strict=True):
        tensor.data.copy_(values.view(tensor.shape))
    return yolo


def load_network(folder: Path, file: str, **fields: Any) -> StagedNetwork:
    yolo = read_darknet(folder / file, Blueprint(**fields))
    return StagedNetwork(yolo.stages(), (torch.zeros(1, 64, 96, 3, dtype=torch.uint8),))
