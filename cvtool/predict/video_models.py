"""Video transformers and DINOv2: our built-in sizes, and what transformers' JSON files say of one."""

from collections.abc import Mapping
from typing import Any

import msgspec

from cvtool.errors import CvtoolError, UsageError
from cvtool.model_spec import Clips, ModelSpec

INFLATED_MODULE, _INFLATED_TYPE = "modeling_inflated", "inflated_videomae"
TRANSFORMERS_TYPES = ("videomae", _INFLATED_TYPE, "dinov2")
_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_FRAMES, _STRIDE, _SIZE = 16, 4, 224
_HEAD_WIDTH = 64
# Width and depth. The smallest is the first third of the next, so that it has pretrained weights too.
SIZES = {"videomae-tiny": (384, 4), "videomae-small": (384, 12), "videomae-base": (768, 12)}
# Our option, and its name in config.json.
_SHARED_NAMES = {
    "width": "hidden_size",
    "depth": "num_hidden_layers",
    "heads": "num_attention_heads",
    "eps": "layer_norm_eps",
}
_VIDEO_NAMES = _SHARED_NAMES | {"frames": "num_frames", "size": "image_size", "hidden": "intermediate_size"}
_VIDEO_NAMES |= {"tubelet": "tubelet_size", "patch": "patch_size"}
_DECODER_NAMES = {
    "decoder_width": "decoder_hidden_size",
    "decoder_depth": "decoder_num_hidden_layers",
    "decoder_heads": "decoder_num_attention_heads",
    "decoder_hidden": "decoder_intermediate_size",
    "normalises_targets": "norm_pix_loss",
}
# Settings that change the result without changing any tensor's shape.
_REQUIRED = {"hidden_act": "gelu", "num_channels": 3, "use_swiglu_ffn": False}


def built_in_spec(name: str) -> ModelSpec:
    width, depth = SIZES[name]
    options = {"frames": _FRAMES, "size": _SIZE, "patch": 16, "tubelet": 2, "like_image_model": True}
    options |= {"width": width, "depth": depth, "heads": width // _HEAD_WIDTH, "hidden": 4 * width}
    return _spec("videomae", name, options, clips=Clips(stride=_STRIDE, stretched=True), **_IMAGENET)


def decoder_options(width: int) -> dict[str, int]:
    """VideoMAE's: half as wide as the encoder."""
    heads = max(1, width // 2 // _HEAD_WIDTH)
    narrow = heads * _HEAD_WIDTH
    return {"decoder_width": narrow, "decoder_depth": 4, "decoder_heads": heads, "decoder_hidden": 4 * narrow}


def check_extent(spec: ModelSpec, size: int, frames: int | None = None) -> None:
    for option, value, unit in (("--size", size, "patch"), ("--frames", frames, "tubelet")):
        if value and value % spec.options[unit]:
            raise UsageError(f"{option} must be a multiple of {spec.options[unit]} for this model")


def transformers_spec(config: Mapping[str, Any], preprocessing: Mapping[str, Any], name: str) -> ModelSpec:
    """From config.json and preprocessor_config.json, which may be empty."""
    try:
        for setting, value in _REQUIRED.items():
            if config.get(setting, value) != value:
                raise ValueError(f"{setting} must be {value}")
        fields = {key: preprocessing.get(f"image_{key}", usual) for key, usual in _IMAGENET.items()}
        if config["model_type"] == "dinov2":
            options = {ours: config[theirs] for ours, theirs in _SHARED_NAMES.items()}
            options |= {"frames": 1, "tubelet": 1, "patch": config["patch_size"], "like_image_model": True}
            options |= {"size": _SIZE, "hidden": int(config["mlp_ratio"] * config["hidden_size"])}
            return _spec("dinov2", "dinov2", options, crop_share=_SIZE / 256, **fields)
        if any("Classification" in each for each in config["architectures"]):
            labels = config.get("id2label") or {0: "LABEL_0", 1: "LABEL_1"}  # the default is not saved
            fields |= {"task": "action", "classes": dict(sorted((int(k), v) for k, v in labels.items()))}
        stretched = not preprocessing.get("do_center_crop", True)
        clips = Clips(stride=max(1, int(config.get("frame_stride", _STRIDE))), stretched=stretched)
        return _spec("videomae", config["model_type"], _video_options(config), clips=clips, **fields)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise CvtoolError(f"cannot use the config.json of {name} ({error!r})") from error


def transformers_settings(spec: ModelSpec) -> dict[str, dict[str, Any]]:
    """The JSON files, by name, that `transformers_spec` reads."""
    assert spec.clips
    options, names = spec.options, _VIDEO_NAMES | _DECODER_NAMES
    config = {"model_type": "videomae", "layer_norm_eps": 1e-6, "norm_pix_loss": True}
    config["frame_stride"] = spec.clips.stride
    config |= {theirs: options[ours] for ours, theirs in names.items() if ours in options}
    role = "ForVideoClassification" if spec.classes else "ForPreTraining" * ("decoder_depth" in options)
    family = "Inflated" if options.get("like_image_model") else "VideoMAE"
    config["architectures"] = [family + (role or "Model")]
    config["use_mean_pooling"] = not options.get("norms_tokens", True)
    if family == "Inflated":
        classes = {"AutoConfig": "Config", "AutoModel": "Model", f"AutoModel{role}": role or "Model"}
        config["auto_map"] = {auto: f"{INFLATED_MODULE}.{family}{name}" for auto, name in classes.items()}
        config["model_type"] = _INFLATED_TYPE
    if spec.classes:
        config["id2label"] = dict(enumerate(spec.classes.values()))
    square = {"height": spec.size, "width": spec.size}
    preprocessing = {
        "image_processor_type": "VideoMAEImageProcessor",
        "size": square if spec.clips.stretched else {"shortest_edge": spec.size},
        "do_center_crop": not spec.clips.stretched,
        "crop_size": square,
        "image_mean": spec.mean,
        "image_std": spec.std,
    }
    return {"config.json": config, "preprocessor_config.json": preprocessing}


def _video_options(config: Mapping[str, Any]) -> dict[str, Any]:
    options = {ours: config[theirs] for ours, theirs in _VIDEO_NAMES.items()}
    if not all(isinstance(value, int | float) and value > 0 for value in options.values()):
        raise ValueError("sizes must be single, positive numbers")
    if any("PreTraining" in each for each in config["architectures"]):
        options |= {ours: config[theirs] for ours, theirs in _DECODER_NAMES.items()}
    options["like_image_model"] = config["model_type"] == _INFLATED_TYPE
    return options | {"norms_tokens": not config.get("use_mean_pooling", True)}


def _spec(architecture: str, encoder: str, options: dict[str, Any], **fields: Any) -> ModelSpec:
    usual = {"task": "embed", "classes": {}, "architecture": architecture, "encoder": encoder}
    return msgspec.convert(usual | {"options": options, "size": options["size"]} | fields, ModelSpec)
