"""A model as one ONNX file, from a picture's pixels to its results."""

import json
from collections.abc import Callable
from typing import Any

import onnx_ir as ir
from onnx_ir.passes import common as passes

from cvtool import __version__
from cvtool.backends.hardware import ONNX_GRAPH
from cvtool.backends.onnx_graph import new_graph
from cvtool.errors import UsageError
from cvtool.export import adapted, dense, detectors, object_masks, whole_pictures
from cvtool.export.ports import BOXES, Results
from cvtool.predict import tasks
from cvtool.predict.adapter.predictors import AdaptedClassifier, BoxFinder
from cvtool.predict.adapter.queries import SceneParser
from cvtool.predict.adapter.semantic import PixelLabeller
from cvtool.predict.boundary import BoundaryInstances
from cvtool.predict.box_masks import BoxMasks
from cvtool.predict.checkpoint import find_checkpoint
from cvtool.predict.classifier import ImageClassifier
from cvtool.predict.colorrl import ColouredInstances
from cvtool.predict.detector import Detector
from cvtool.predict.detr import DetrDetector
from cvtool.predict.detr_masks import DetrInstances, DetrScenes
from cvtool.predict.embedding import Embedder
from cvtool.predict.instances import PromptedInstances
from cvtool.predict.request import Request
from cvtool.predict.semantic import SemanticSegmenter
from cvtool.predict.yolo import YoloDetector

_IR_VERSION = 8  # the oldest that holds our opset, so that old runtimes open the file


def _prompted_instances(instances: PromptedInstances) -> Results:
    found = _GRAPHS[type(instances.boxes)](instances.boxes)
    return found | object_masks.sam_masks(instances.masks, found[BOXES])


_GRAPHS: dict[type, Callable[..., Results]] = {
    DetrDetector: detectors.detr_boxes,
    YoloDetector: detectors.yolo_boxes,
    DetrInstances: object_masks.detr_instances,
    DetrScenes: object_masks.detr_scenes,
    BoxMasks: object_masks.sam_masks,
    PromptedInstances: _prompted_instances,
    SemanticSegmenter: dense.label_map,
    BoundaryInstances: dense.boundaries,
    ColouredInstances: dense.colours,
    ImageClassifier: whole_pictures.probabilities,
    Embedder: whole_pictures.embedding,
    AdaptedClassifier: adapted.probabilities,
    BoxFinder: adapted.boxes,
    PixelLabeller: adapted.label_map,
    SceneParser: adapted.scenes,
}
_PREDICTORS: dict[str, Callable[[Request], Any]] = {
    "detect": tasks.detector,
    "instances": tasks.instance_predictor,
    "panoptic": lambda request: tasks.segmenter(request, panoptic=True),
    "segment": tasks.segmenter,
    "classify": tasks.classifier,
    "action": tasks.classifier,
    "embed": tasks.embedder,
    "masks": lambda request: BoxMasks(request.model),
}


def onnx_file(request: Request, task: str | None = None) -> bytes:
    """`task` is by default the model's own."""
    checkpoint = find_checkpoint(request.model)
    task = task or checkpoint.task
    predictor = _PREDICTORS[task](request)
    core = predictor.boxes if isinstance(predictor, PromptedInstances) else predictor
    _check(request, core)
    predictor.load(ONNX_GRAPH)
    with new_graph("cvtool") as graph:
        results = _GRAPHS[type(predictor)](predictor)
        graph.outputs.extend([port.as_output(value) for port, value in results.items()])
    model = ir.Model(graph, ir_version=_IR_VERSION, producer_name="cvtool", producer_version=__version__)
    _tidy(model)
    model.metadata_props.update({"model": request.model, "task": task, **_facts(core, graph)})
    if checkpoint.card:
        model.metadata_props["licence"] = checkpoint.card.licence
    return bytes(ir.to_proto(model).SerializeToString())


def _check(request: Request, predictor: object) -> None:
    if type(predictor) not in _GRAPHS:
        raise UsageError(f"{request.model} cannot be exported for this task; see docs/export.md")
    if (request.threshold is not None or request.labels) and not isinstance(predictor, Detector):
        raise UsageError(f"--threshold and --classes are for detectors; {request.model} exports all results")
    if request.size and isinstance(predictor, BoxMasks):
        raise UsageError(f"{request.model} takes no --size; leave it out")


def _tidy(model: ir.Model) -> None:
    """Drops the builder's notes on nodes, and its guesses at shapes, which runtimes make themselves."""
    passes.RemoveUnusedNodesPass()(model)
    for node in model.graph.all_nodes():
        node.metadata_props.clear()
        node.doc_string = None
        for value in node.outputs:
            if value not in model.graph.outputs:
                value.shape = None


def _facts(predictor: Any, graph: ir.Graph) -> dict[str, str]:
    facts: dict[str, object] = {
        "inputs": {value.name: value.doc_string for value in graph.inputs},
        "outputs": {value.name: value.doc_string for value in graph.outputs},
    }
    if not isinstance(predictor, BoxMasks | Embedder):
        facts["classes"] = predictor.classes
    if isinstance(predictor, Detector):
        facts["threshold"] = predictor.threshold
    if isinstance(predictor, YoloDetector):
        facts["iou"] = predictor.iou
    return {name: json.dumps(fact) for name, fact in facts.items()}
