"""A plain fp32 loop over segmentation-models-pytorch's U-Net on CamVid. Prints a JSON line per epoch."""

import json
import sys
from pathlib import Path

import numpy as np
import segmentation_models_pytorch as smp
import torch
from PIL import Image
from torch.nn import functional

CLASSES = VOID = 11
MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def load(folder: Path) -> tuple[torch.Tensor, torch.Tensor]:
    images, masks = (
        torch.from_numpy(np.stack([Image.open(path) for path in sorted((folder / kind).iterdir())]))
        for kind in ("images", "masks")
    )
    padding = (0, 0, 0, -masks.shape[1] % 32)
    images = ((images / 255 - MEAN) / STD).permute(0, 3, 1, 2).contiguous()
    return functional.pad(images, padding), functional.pad(masks.long(), padding, value=VOID)


data, epochs = Path(sys.argv[1]), int(sys.argv[2])
torch.manual_seed(0)
train = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*load(data / "train")), 8, shuffle=True)
val = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*load(data / "val")), 8)
model = smp.Unet("tu-resnet18.a1_in1k", classes=CLASSES)
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * len(train))

for epoch in range(1, epochs + 1):
    model.train()
    for images, masks in train:
        if torch.rand(()) < 0.5:
            images, masks = images.flip(-1), masks.flip(-1)
        optimizer.zero_grad()
        functional.cross_entropy(model(images), masks, ignore_index=VOID).backward()
        optimizer.step()
        schedule.step()
    model.eval()
    confusion = torch.zeros(CLASSES, CLASSES)
    with torch.no_grad():
        for images, masks in val:
            pairs = (masks * CLASSES + model(images).argmax(1))[masks != VOID]
            confusion += pairs.bincount(minlength=CLASSES**2).view(CLASSES, CLASSES)
    iou = confusion.diag() / (confusion.sum(0) + confusion.sum(1) - confusion.diag())
    print(json.dumps({"epoch": epoch, "miou": float(iou.nanmean())}), flush=True)
