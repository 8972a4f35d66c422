"""Usage: TRUTH RESULTS [bbox] [segm]. Prints box or mask AP, as pycocotools' own demo computes it."""

import sys

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

truth = COCO(sys.argv[1])
results = truth.loadRes(sys.argv[2])
for kind in sys.argv[3:] or ["bbox"]:
    evaluation = COCOeval(truth, results, kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    print(evaluation.stats[0])
