"""The weights that training starts from: a pretrained encoder, or an earlier run."""

from dataclasses import dataclass

from msgspec import structs

from cvtool.errors import UsageError
from cvtool.model_spec import ModelSpec
from cvtool.models.stages import Trainable
from cvtool.models.trainable import Blueprint
from cvtool.models.weights import load_strictly, read_weights
from cvtool.predict.catalogue import DEFAULT_CLASSIFIER
from cvtool.predict.checkpoint import Checkpoint, find_checkpoint
from cvtool.predict.specs import spec_of
from cvtool.records import ClassTable
from cvtool.training.detector_starts import sized_detr_spec
from cvtool.training.known_rows import keep_known_rows
from cvtool.training.settings import Settings
from cvtool.training.tasks import ARCHITECTURES, named_architectures, trainer_of

_DEFAULT_ENCODER = "resnet18.a1_in1k"


@dataclass(frozen=True)
class Start:
    checkpoint: Checkpoint
    spec: ModelSpec
    """Of the new model, before its task has fitted it to the data. A detector still has its old classes."""

    @classmethod
    def of(cls, settings: Settings, classes: ClassTable) -> "Start":
        task, model, architectures = settings.task, settings.model, named_architectures(settings.task)
        architecture = model if model in architectures else architectures[0]
        if model is not None and model not in architectures:
            checkpoint, old = _trained_model(settings, model)
            architecture = architecture if old.architecture == "timm" else old.architecture
        elif usual := trainer_of(task, architecture).usual_start:
            checkpoint, old = _trained_model(settings, usual)
        else:
            checkpoint, old = _encoder(settings)
        spec = structs.replace(old, task=task, architecture=architecture, classes=dict(classes))
        return cls(checkpoint, trainer_of(task, architecture).inherit(spec, old, settings))

    def model(self, spec: ModelSpec) -> Trainable:
        return trainer_of(spec.task, spec.architecture).refitted(self.checkpoint, spec)


def with_new_head(checkpoint: Checkpoint, spec: ModelSpec) -> Trainable:
    """It keeps the rows of the classes whose names the old one knew."""
    old, folder = checkpoint.spec, checkpoint.folder()
    assert old
    weights = read_weights(folder)
    if old.architecture == "timm":
        model = Blueprint(**spec.blueprint).build(folder)
        head = str(checkpoint.settings("config.json")["pretrained_cfg"].get("classifier"))
    else:
        if old.encoder_options != spec.encoder_options:
            raise UsageError(f"{checkpoint.name} takes only --size {old.fixed_side}")
        model, head = Blueprint(**spec.blueprint).build(), "head"
        load_strictly(
            model,
            weights | {f"head.{name}": new for name, new in model.head.state_dict().items()},
            folder,
        )
    for name, new in model.head.state_dict().items():
        if spec.task == "classify" or name == "bias":
            new.zero_()
        if old.task == spec.task and f"{head}.{name}" in weights:
            keep_known_rows(new, spec.outputs, weights[f"{head}.{name}"], old.outputs)
    return model


def _encoder(settings: Settings) -> tuple[Checkpoint, ModelSpec]:
    usual = DEFAULT_CLASSIFIER if settings.task == "classify" else _DEFAULT_ENCODER
    checkpoint = find_checkpoint(settings.encoder or usual)
    if checkpoint.spec is None or checkpoint.spec.architecture != "timm":
        raise UsageError(f"--encoder takes a timm model, which {checkpoint.name} is not")
    return checkpoint, checkpoint.spec


def _trained_model(settings: Settings, model: str) -> tuple[Checkpoint, ModelSpec]:
    task, architectures = settings.task, named_architectures(settings.task)
    choices = "a timm model" if task == "classify" else ", ".join(architectures)
    choices += ", a detector of transformers" * (task == "detect")
    wrong = UsageError(f"-m for {task} takes {choices} or an earlier {task} run, not {model}")
    if settings.encoder:
        hint = "; --encoder goes with -m yolov3" if task == "detect" else ""
        raise UsageError(f"give either -m {model} or --encoder: both say what to start from{hint}")
    if any(model in others for others in ARCHITECTURES.values()):
        raise wrong
    checkpoint = find_checkpoint(model)
    if settings.names:  # by which the new head finds the rows to keep
        checkpoint.spec = spec_of(checkpoint, settings.names)
    spec = checkpoint.spec
    if spec is None and "detr" in architectures and checkpoint.task in ("detect", "panoptic"):
        spec = sized_detr_spec(checkpoint)
    # A DETR of any task starts any other.
    if spec is None or not (spec.task == task or (spec.architecture == "detr" and "detr" in architectures)):
        raise wrong
    if spec.architecture == "transformers" and task != "detect":
        raise wrong
    return checkpoint, spec
