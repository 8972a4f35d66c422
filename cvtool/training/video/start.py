"""What training on videos starts from: image weights, random ones, a run or a VideoMAE checkpoint."""

from dataclasses import dataclass
from typing import Self

from msgspec import structs

from cvtool.errors import UsageError
from cvtool.model_spec import ModelSpec
from cvtool.models.stages import Trainable
from cvtool.models.trainable import Blueprint
from cvtool.models.video.checkpoint import video_weights
from cvtool.models.video.config import VideoConfig
from cvtool.models.weights import load_strictly
from cvtool.predict.catalogue import DEFAULT_VIDEO_MODEL
from cvtool.predict.checkpoint import Checkpoint, find_checkpoint
from cvtool.predict.video_models import SIZES, check_extent, decoder_options
from cvtool.records import ClassTable
from cvtool.training.known_rows import keep_known_rows
from cvtool.training.settings import Settings

_MASK, _MASK_RATIO = "motion", 0.75
# A sixth of the paper's tokens, which a CPU can fine-tune in minutes.
_ACTION_EXTENT = {"frames": 8, "size": 128}


@dataclass(frozen=True)
class VideoStart:
    checkpoint: Checkpoint
    spec: ModelSpec
    """Of the new model."""
    is_random: bool

    @classmethod
    def of(cls, settings: Settings, classes: ClassTable) -> Self:
        name = settings.model or DEFAULT_VIDEO_MODEL
        for option in ("encoder", "rule", "steps"):
            if getattr(settings, option):
                raise UsageError(
                    f"--{option} is for models of images; -m says what a video model starts from"
                )
        if settings.scratch and name not in SIZES:
            raise UsageError(
                f"--scratch would throw away the weights of {name}; -m then takes {', '.join(SIZES)}"
            )
        checkpoint = find_checkpoint(name)
        old = checkpoint.spec
        if old is None or old.clips is None:
            raise UsageError(f"-m takes {', '.join(SIZES)}, a video run or a VideoMAE checkpoint, not {name}")
        new = _for_pretraining(old, settings) if settings.task == "pretrain" else _for_actions(old, classes)
        assert new.clips
        new.options |= {key: value for key in ("frames", "size") if (value := getattr(settings, key))}
        new.size, new.clips.stride = new.options["size"], settings.stride or new.clips.stride
        check_extent(new, new.options["size"], new.options["frames"])
        return cls(checkpoint, new, bool(settings.scratch))

    def model(self, spec: ModelSpec) -> Trainable:
        """What the old model lacks is new. A new head keeps the rows of the classes that the old one knew."""
        model, old = Blueprint(**spec.blueprint).build(), self.checkpoint.spec
        assert old
        if self.is_random:
            return model
        folder, fresh = self.checkpoint.folder(), model.state_dict()
        saved = video_weights(folder, VideoConfig(**old.options), VideoConfig(**spec.options))
        new: tuple[str, ...] = ()
        if spec.classes or "decoder_depth" not in old.options:
            new = ("decoder.", "head.")
        if ("encoder.norm.bias" in saved) != ("encoder.norm.bias" in fresh):
            new += ("encoder.norm.",)
        kept = {name: tensor for name, tensor in saved.items() if not name.startswith(new)}
        load_strictly(model, kept | {name: fresh[name] for name in fresh if name.startswith(new)}, folder)
        for name, rows in model.head.state_dict().items() if spec.classes else ():
            rows.zero_()
            if old.classes:
                keep_known_rows(rows, spec.outputs, saved[f"head.{name}"], old.outputs)
        return model


def _for_pretraining(old: ModelSpec, settings: Settings) -> ModelSpec:
    assert old.clips
    options = decoder_options(old.options["width"]) | old.options
    if settings.scratch:
        options["like_image_model"] = False
    clips = structs.replace(
        old.clips, mask=settings.mask or _MASK, mask_ratio=settings.mask_ratio or _MASK_RATIO
    )
    return structs.replace(old, task="embed", classes={}, options=options, clips=clips)


def _for_actions(old: ModelSpec, classes: ClassTable) -> ModelSpec:
    assert old.clips
    options = {key: value for key, value in old.options.items() if not key.startswith("decoder_")}
    clips = structs.replace(old.clips, stretched=True, mask=None, mask_ratio=None)
    if options.get("like_image_model") and not old.classes:
        options |= {key: min(options[key], most) for key, most in _ACTION_EXTENT.items()}
    else:  # its positions are fixed to their grid, or its way of seeing motion is learnt
        clips.emphasis = clips.emphasis or "what it did before"
        if not old.classes:
            options["norms_tokens"] = False
    return structs.replace(old, task="action", classes=dict(classes), options=options, clips=clips)
