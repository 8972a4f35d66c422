"""What a run folder's model.json says: all that is needed, beside the weights, to run its model."""

from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import msgspec
from msgspec import Struct

from cvtool.errors import CvtoolError, reason

FORMAT_VERSION = 1
SPEC_FILE, WEIGHTS_FILE, RANGES_FILE = "model.json", "model.safetensors", "ranges.npz"


class Clips(Struct, kw_only=True, omit_defaults=True):
    """How a video model gets its clips. Their frames and size are among its `options`."""

    stride: int
    stretched: bool
    """Whether it sees the whole picture, stretched to a square, rather than its middle."""
    mask: str | None = None
    mask_ratio: float | None = None
    emphasis: str | None = None
    """Whether its first layer was set to see motion, looks or both. None until that is settled."""


class ModelSpec(Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    task: Literal["classify", "detect", "segment", "instances", "panoptic", "action", "embed"]
    architecture: Literal[
        "timm",
        "classifier",
        "detr",
        "yolov3",
        "unet",
        "deeplabv3plus",
        "boundary",
        "colorrl",
        "videomae",
        "dinov2",
        "transformers",
    ]
    """The first is a published classifier with its own head."""
    options: dict[str, Any] = {}
    """The architecture's own sizes."""
    encoder: str
    """A timm architecture, built with `encoder_options`; or transformers' name for the type of model."""
    encoder_options: dict[str, Any] = {}
    classes: dict[int, str]
    stuff: list[int] = []
    """The classes, such as sky, that are not counted as objects."""
    background: bool = False
    """Whether an output for "none of the classes" comes before theirs."""
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    size: int | None = None
    """A classifier's square input. For the others, the short side to scale to; None keeps the scale."""
    crop_share: float = 1.0
    """How much of the short side a classifier sees."""
    clips: Clips | None = None
    least_area: int = 0
    """Smaller objects, in pixels as the network sees them, are taken for noise."""
    threshold: float | None = None
    """A detector's score with the best F1 in validation."""
    training: dict[str, Any] = {}
    """How it was made. For people; nothing reads it."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / SPEC_FILE
        try:
            return decode_versioned(path.read_bytes(), cls, folder)
        except (OSError, msgspec.DecodeError) as error:
            raise CvtoolError(f"cannot read {path}: {reason(error)}") from error

    @property
    def description(self) -> str:
        if self.clips:
            return (
                f"{self.encoder} on {self.options['frames']}×{self.size}² clips at stride {self.clips.stride}"
            )
        if self.architecture == "transformers":
            return f"transformers' {self.encoder} at size {self.size}"
        return f"{self.architecture} on {self.encoder}"

    @property
    def fixed_side(self) -> int | None:
        """The only input size that some transformer encoders take."""
        return self.encoder_options.get("img_size")

    @property
    def stuff_names(self) -> set[str]:
        return {self.classes[class_id] for class_id in self.stuff}

    @property
    def default_threshold(self) -> float:
        """Of a detector. Panoptic DETR's is the paper's."""
        return (0.85 if self.task == "panoptic" else 0.5) if self.threshold is None else self.threshold

    @property
    def outputs(self) -> list[str]:
        """A name for each of the network's outputs. Those that are not classes start with NUL."""
        last = {"boundary": ["\0boundary"], "detr": ["\0no object"]}.get(self.architecture, [])
        return ["\0background"] * self.background + list(self.classes.values()) + last

    @property
    def blueprint(self) -> dict[str, Any]:
        """The fields of `cvtool.models.trainable.Blueprint`."""
        shared = ("architecture", "options", "encoder", "encoder_options", "mean", "std")
        return {name: getattr(self, name) for name in shared} | {"outputs": len(self.outputs)}


class _Versioned(Struct):
    format_version: int


Stored = TypeVar("Stored")


def decode_versioned(text: bytes | str, kind: type[Stored], folder: Path) -> Stored:
    if msgspec.json.decode(text, type=_Versioned).format_version > FORMAT_VERSION:
        raise CvtoolError(f"{folder} was written by a newer cvtool; upgrade to open it")
    return msgspec.json.decode(text, type=kind)
