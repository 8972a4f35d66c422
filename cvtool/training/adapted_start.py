"""Fits a detector of transformers to new classes, and gives it more queries if the data needs them."""

import json
from typing import Any

import torch
from torch import Tensor

from cvtool.errors import CvtoolError
from cvtool.model_spec import ModelSpec
from cvtool.models.adapter.box_stages import detector_stages
from cvtool.models.adapter.detector import AdaptedDetector, ties_of
from cvtool.models.adapter.loading import untrained_model
from cvtool.models.adapter.network import open_model, random_pixels, require_grid, try_out
from cvtool.predict.adapter.predictors import preparation_of
from cvtool.predict.checkpoint import Checkpoint
from cvtool.training.known_rows import keep_known_rows, with_queries


def refitted_adapted(checkpoint: Checkpoint, spec: ModelSpec) -> AdaptedDetector:
    """Also writes into `spec` all that is needed to build it again."""
    start, folder, preparation = checkpoint.spec, checkpoint.folder(), preparation_of(spec)
    assert start
    old, missing = open_model(folder, spec.options["preparation"], start.options.get("run"))
    require_grid(old, preparation)
    try_out(detector_stages(old, preparation), random_pixels(preparation), missing, folder)
    config = _config_for(json.loads(old.config.to_json_string(use_diff=False)), spec)
    spec.options["run"] = {"config": config, "tied": ties_of(old)}
    detector = AdaptedDetector(spec.options["preparation"], **spec.options["run"])

    named = dict(enumerate(start.classes.values())) if "run" in start.options else start.classes
    with torch.device("meta"):
        wider = untrained_model(config | _labelled([*spec.classes.values(), "\0"])).state_dict()
    learnt, weights = old.state_dict(), detector.model.state_dict()
    for name, fresh in weights.items():
        if fresh.shape != wider[name].shape:
            _refit_classes(fresh, list(spec.classes.values()), learnt[name], named)
        else:
            fresh.copy_(with_queries(learnt[name], len(fresh)) if fresh.ndim else learnt[name])
    try_out(detector.eval().stages(), random_pixels(preparation), [], folder)
    return detector


def _config_for(config: dict[str, Any], spec: ModelSpec) -> dict[str, Any]:
    least = spec.options.pop("least_queries")
    if "num_queries" in config:
        config["num_queries"] = max(config["num_queries"], least)
    elif least > config.get("num_detection_tokens", least):
        raise CvtoolError(f"an image has too many objects for a {spec.encoder}; start from another model")
    return config | _labelled(list(spec.classes.values()))


def _labelled(names: list[str]) -> dict[str, object]:
    return {"id2label": {str(slot): name for slot, name in enumerate(names)}, "label2id": None}


def _refit_classes(fresh: Tensor, names: list[str], learnt: Tensor, named: dict[int, str]) -> None:
    """A new class starts as the average one, so objects still look like objects."""
    classes, others = fresh[: len(names)], fresh[len(names) :]
    classes.copy_(learnt[list(named)].mean(0))
    keep_known_rows(classes, names, learnt[list(named)], list(named.values()))
    others.copy_(learnt[len(learnt) - len(others) :])  # "no object", or padding
