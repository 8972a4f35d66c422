"""Through the real commands and OpenVINO."""

import json
import os
from pathlib import Path

import numpy as np

from cvtool.backends.hardware import Hardware
from cvtool.predict import inventory
from cvtool.predict.checkpoint import find_checkpoint
from tests.adapter.checkpoints import d_fine, reference, save
from tests.support import cvtool


def test_d_fine_compiles_once_and_answers_to_both_spellings(cat):
    folder = save("model", d_fine, ["sofa", "tvmonitor"])
    cat.save("cat.png")
    inventory.pull(find_checkpoint("model"), Hardware("cpu", "fp32", 1), None)
    options = ("-m", "model", "--threshold", 0, "--precision", "fp32", "--classes", "couch,tvmonitor")
    warm = cvtool("detect", "cat.png", *options, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in warm.stderr.splitlines()}
    assert "openvino" in imported and not imported & {"torch", "transformers"}

    found = warm.records[0]["objects"]
    processor, run = reference(folder)
    (expected,) = processor.post_process_object_detection(run(cat), 0, [cat.size[::-1]])
    assert np.allclose([each["score"] for each in found], expected["scores"], atol=0.002)

    spelling = {"sofa": "couch", "tvmonitor": "tv"}
    truth = [{"label": spelling[each["label"]], "box": each["box"]} for each in found]
    Path("truth.jsonl").write_text(
        json.dumps({"path": "cat.png", "width": 451, "height": 300, "objects": truth})
    )
    (scores,) = cvtool("eval", "-m", "model", "truth.jsonl", "--precision", "fp32").records
    assert scores["box_ap"] > 0.99
