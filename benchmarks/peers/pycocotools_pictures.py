"""Usage: RECORDS masks|cutouts OUT. The usual few lines of pycocotools and OpenCV."""

import json
import sys

import cv2
import numpy as np
from pycocotools.mask import decode, toBbox

records, wanted, out = sys.argv[1:]
for number, record in enumerate(map(json.loads, open(records))):
    masks = [each["mask"] for each in record["objects"]]
    if wanted == "masks":
        ids = np.zeros(masks[0]["size"], np.uint8 if len(masks) < 256 else np.uint16, order="F")
        for value, mask in enumerate(masks, 1):
            ids[decode(mask).view(bool)] = value
        cv2.imwrite(f"{out}/{number}.png", ids)
        continue
    picture = cv2.imread(record["path"])
    for value, mask in enumerate(masks):
        left, top, width, height = toBbox(mask).astype(int)
        if width:
            window = np.s_[top : top + height, left : left + width]
            cv2.imwrite(
                f"{out}/{number}_{value}.png", np.dstack([picture[window], decode(mask)[window] * 255])
            )
