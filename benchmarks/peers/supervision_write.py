"""Usage: RECORDS FORMAT OUT. Writes cvtool's records with supervision, with its compact masks."""

import json
import sys

import cv2
import numpy as np
import supervision as sv

records, wanted, out = sys.argv[1:]
names, found = [str(number) for number in range(91)], {}
for record in map(json.loads, open(records)):
    objects = record["objects"]
    boxes, masks = np.array([each["box"] for each in objects]), [each.get("mask") for each in objects]
    for each in objects:
        names[each["class_id"]] = each["label"]
    needs_masks = all(masks) and wanted in ("coco", "yolo", "overlay")
    found[record["path"]] = sv.Detections(
        boxes,
        sv.CompactMask.from_coco_rle(masks, boxes, tuple(masks[0]["size"])) if needs_masks else None,
        np.array([each["score"] for each in objects]),
        np.array([each["class_id"] for each in objects]),
    )

if wanted in ("csv", "jsonl"):
    with (sv.CSVSink if wanted == "csv" else sv.JSONSink)(f"{out}/rows") as sink:
        for path, detections in found.items():
            sink.append(detections, {"path": path})
elif wanted == "coco":
    sv.DetectionDataset(names, list(found), found).as_coco(f"{out}/images", f"{out}/labels.json")
elif wanted == "yolo":
    sv.DetectionDataset(names, list(found), found).as_yolo(
        f"{out}/images", f"{out}/labels", f"{out}/data.yaml"
    )
elif wanted == "voc":
    sv.DetectionDataset(names, list(found), found).as_pascal_voc(f"{out}/images", f"{out}/labels")
else:
    with sv.ImageSink(out, image_name_pattern="{:06d}.jpg") as sink:
        for path, detections in found.items():
            picture = cv2.imread(path)
            if wanted == "crops":
                for box in detections.xyxy:
                    if (crop := sv.crop_image(picture, box)).size:
                        sink.save_image(crop)
                continue
            size = picture.shape[1::-1]
            picture = sv.MaskAnnotator().annotate(picture, detections)
            picture = sv.BoxAnnotator(thickness=sv.calculate_optimal_line_thickness(size)).annotate(
                picture, detections
            )
            captions = [
                f"{names[class_id]} {score:.2f}"
                for class_id, score in zip(detections.class_id, detections.confidence, strict=True)
            ]
            writer = sv.LabelAnnotator(text_scale=sv.calculate_optimal_text_scale(size))
            sink.save_image(writer.annotate(picture, detections, captions))
