"""D-FINE at its real sizes, with random weights, against transformers and beside YOLO26."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks import coco
from benchmarks.harness import CVTOOL, ROOT, at_least, has_bf16, measure, run_parts, scratch, side_by_side

MODELS = ROOT / "build" / "random-models"
PEERS = ROOT / "benchmarks" / "peers"
IMAGES = int(os.environ.get("BENCH_IMAGES", "206"))

# The sizes of ustc-community/dfine-nano-coco and dfine-small-coco.
_BACKBONE = {
    "model_type": "hgnet_v2",
    "hidden_sizes": [128, 256, 512, 1024],
    "stem_channels": [3, 16, 16],
    "stage_in_channels": [16, 64, 256, 512],
    "stage_mid_channels": [16, 32, 64, 128],
    "stage_out_channels": [64, 256, 512, 1024],
    "stage_num_blocks": [1, 1, 2, 1],
    "stage_numb_of_layers": [3, 3, 3, 3],
    "use_learnable_affine_block": True,
}
_SIZES = {
    "n": {
        "backbone_config": _BACKBONE | {"out_indices": [3, 4]},
        "encoder_in_channels": [512, 1024],
        "feat_strides": [16, 32],
        "encode_proj_layers": [1],
        "encoder_hidden_dim": 128,
        "encoder_ffn_dim": 512,
        "hidden_expansion": 0.34,
        "depth_mult": 0.5,
        "num_feature_levels": 2,
        "d_model": 128,
        "decoder_in_channels": [128, 128],
        "decoder_ffn_dim": 512,
        "decoder_n_points": [6, 6],
    },
    "s": {
        "backbone_config": _BACKBONE | {"out_indices": [2, 3, 4]},
        "encoder_in_channels": [256, 512, 1024],
        "hidden_expansion": 0.5,
        "depth_mult": 0.34,
        "decoder_n_points": [3, 6, 3],
    },
}


def d_fine(size: str) -> Path:
    """Saved and compiled on first use."""
    folder = MODELS / f"dfine-{size}"
    if not (folder / "preprocessor_config.json").exists():
        _save_d_fine(size, folder)
    measure([*CVTOOL, "models", "pull", folder])
    return folder


def _save_d_fine(size: str, folder: Path) -> None:
    import torch
    import transformers
    from PIL import Image

    torch.manual_seed(0)
    config = transformers.DFineConfig(
        **_SIZES[size], decoder_layers=3, num_labels=80, freeze_backbone_batch_norms=False
    )
    model, processor = transformers.DFineForObjectDetection(config), transformers.RTDetrImageProcessor()
    print(f"D-FINE-{size.upper()} has {model.num_parameters() / 1e6:.1f} million parameters")
    for name, tensor in model.state_dict().items():
        if "bbox" in name and tensor.ndim == 2:  # the last layers start at zero, and would move no box
            tensor.normal_(0, 0.5 * tensor.shape[1] ** -0.5)
    # Without statistics to match, activations vanish, and such tiny numbers are slow to compute with.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    photos = [Image.open(path).convert("RGB") for path in coco.images()[:4]]
    with torch.no_grad():
        model.train()(**processor(photos, return_tensors="pt"))
    model.save_pretrained(folder)
    processor.save_pretrained(folder)


def _against_transformers(size: str) -> None:
    model, files = d_fine(size), coco.images()[:IMAGES]
    peer = [sys.executable, PEERS / "transformers_detect.py", model, *files]
    commands = {"cvtool": [*CVTOOL, "detect", "-m", model, *files], "transformers": peer}
    if has_bf16():
        commands["transformers tuned"] = [*peer, "--tuned"]
    print(f"D-FINE-{size.upper()}, {len(files)} images")
    costs = side_by_side(commands)
    at_least(
        "times the throughput of transformers", costs["transformers"].seconds / costs["cvtool"].seconds, 3
    )


def nano() -> None:
    _against_transformers("n")


def small() -> None:
    _against_transformers("s")


def ultralytics() -> list[object]:
    """The command of a peer that has its own folder, but shares this environment's torch and OpenVINO."""
    site = ROOT / "build" / "peers" / "ultralytics"
    if not (site / "installed").exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", site]
        subprocess.run([*install, "--no-deps", "ultralytics==8.4.190", "ultralytics-thop"], check=True)
        subprocess.run([*install, "matplotlib", "polars", "psutil", "requests"], check=True)
        (site / "installed").touch()
    settings = [
        "YOLO_OFFLINE=true",
        "YOLO_AUTOINSTALL=false",
        f"YOLO_CONFIG_DIR={site}",
        f"PYTHONPATH={site}",
    ]
    command = ["env", *settings, sys.executable, PEERS / "ultralytics_predict.py"]
    for size in _SIZES:
        if not (MODELS / f"yolo26{size}_openvino_model").exists():
            MODELS.mkdir(parents=True, exist_ok=True)
            measure([*command, "make", size, MODELS])
    return command


def yolo26() -> None:
    peer, files = ultralytics(), coco.images()[:IMAGES]
    print(f"YOLO26 in ultralytics, {len(files)} images")
    saved = [f"yolo26{size}{form}" for size in _SIZES for form in (".pt", "_openvino_model")]
    side_by_side({name: [*peer, MODELS / name, *files] for name in saved})


def precision() -> None:
    """How far the 20 best boxes of fp32 are from the nearest of their class that the default gives."""
    detect = [*CVTOOL, "detect", "-m", d_fine("n"), *coco.images()[:20], "--threshold", 0]
    with scratch() as folder:
        runs = []
        for name in ("fp32", "auto"):
            measure([*detect, "--precision", name], folder / name)
            runs.append([json.loads(line)["objects"] for line in (folder / name).read_text().splitlines()])
    errors = [
        min(
            (abs(np.subtract(each["box"], true["box"])).max(), abs(each["score"] - true["score"]))
            if each["label"] == true["label"]
            else (np.inf, 1)
            for each in reduced
        )
        for exact, reduced in zip(*runs, strict=True)
        for true in exact[:20]
    ]
    pixels, scores = np.median(errors, 0)
    print(f"  the median box moves by {pixels:.2f} pixels, and its score by {scores:.4f}")


if __name__ == "__main__":
    run_parts(nano, small, yolo26, precision)
