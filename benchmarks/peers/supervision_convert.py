"""Usage: IMAGES ANNOTATIONS OUT converts COCO to YOLO. With only OUT, counts the sets that cvtool wrote."""

import sys

from supervision import DetectionDataset

if len(sys.argv) == 4:
    images, annotations, out = sys.argv[1:]
    DetectionDataset.from_coco(images, annotations).as_yolo(
        f"{out}/images", f"{out}/labels", f"{out}/data.yaml"
    )
else:
    coco, yolo, voc = (f"{sys.argv[1]}/{name}" for name in ("coco", "yolo", "voc"))
    for name, dataset in {
        "coco": DetectionDataset.from_coco(
            f"{coco}/images/default", f"{coco}/annotations/instances_default.json"
        ),
        "yolo": DetectionDataset.from_yolo(f"{yolo}/images", f"{yolo}/labels", f"{yolo}/data.yaml"),
        "voc": DetectionDataset.from_pascal_voc(f"{voc}/JPEGImages", f"{voc}/Annotations"),
    }.items():
        print(
            f"  supervision reads {name}: {len(dataset)} images,",
            sum(map(len, dataset.annotations.values())),
            "objects",
        )
