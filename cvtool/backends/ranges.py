"""Calibration ranges: what a network's layers were given on sample pictures, which int8 has to span."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cvtool.model_spec import WEIGHTS_FILE

Channels = NDArray[np.floating]
"""(3, channels): the least, greatest and mean value of each of a layer's input channels."""


@dataclass(frozen=True)
class Ranges:
    layers: Mapping[str, Channels]
    """By "Stage.path.of.the.module"."""
    weights: str
    """The SHA-256 of the weights that were calibrated."""
    is_default: bool = False
    """Whether int8 has been shown to keep their accuracy, so that `--precision auto` may choose it."""

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez_compressed(
            file,
            names=list(self.layers),
            widths=[channels.shape[1] for channels in self.layers.values()],
            values=np.hstack([np.zeros((3, 0)), *self.layers.values()]).astype(np.float16),
            weights=self.weights,
            is_default=self.is_default,
        )
        return file.getvalue()

    @classmethod
    def fitting(cls, content: bytes, folder: Path) -> Self | None:
        """None if `content` is damaged, or was made for other weights than those in `folder`."""
        try:
            saved = np.load(io.BytesIO(content))
            values = np.hsplit(saved["values"].astype(np.float32), saved["widths"].cumsum())
            layers = dict(zip(saved["names"].tolist(), values[:-1], strict=True))
            ranges = cls(layers, str(saved["weights"]), bool(saved["is_default"]))
            return ranges if ranges.weights == weights_checksum(folder) else None
        except (OSError, EOFError, LookupError, ValueError, zipfile.BadZipFile, zlib.error):
            return None


def weights_checksum(folder: Path) -> str:
    with (folder / WEIGHTS_FILE).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
