"""YOLO26 in ultralytics. `make SIZE FOLDER` saves random weights and their export to OpenVINO."""

import sys

from ultralytics import YOLO

if sys.argv[1] == "make":
    import torch

    size, folder = sys.argv[2:]
    model = YOLO(f"yolo26{size}.yaml")
    # Without statistics to match, activations vanish, and such tiny numbers are slow to compute with.
    for layer in model.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        model.model.train()(torch.rand(1, 3, 640, 640))
    model.save(f"{folder}/yolo26{size}.pt")
    YOLO(f"{folder}/yolo26{size}.pt").export(format="openvino")
else:
    model = YOLO(sys.argv[1], task="detect")
    for path in sys.argv[2:]:
        # Random weights find thousands of boxes, and suppressing them would take longer than the network.
        print(model(path, conf=1.0, verbose=False)[0].boxes.data.tolist())
