"""The weights that training starts from: a pretrained encoder, or an earlier run."""

from dataclasses import dataclass

from msgspec import structs
from torch import Tensor

from cvtool.errors import UsageError
from cvtool.model_spec import ModelSpec
from cvtool.models.stages import Trainable
from cvtool.models.trainable import Blueprint
from cvtool.models.weights import load_strictly, read_weights
from cvtool.predict.catalogue import DEFAULT_CLASSIFIER
from cvtool.predict.checkpoint import Checkpoint, find_checkpoint
from cvtool.records import ClassTable
from cvtool.training.colorrl import with_colouring_options
from cvtool.training.settings import Settings
from cvtool.training.tasks import ARCHITECTURES

_DEFAULT_ENCODER = "resnet18.a1_in1k"


@dataclass(frozen=True)
class Start:
    checkpoint: Checkpoint
    spec: ModelSpec
    """Of the new model, before its task has fitted it to the data."""

    @classmethod
    def of(cls, settings: Settings, classes: ClassTable) -> "Start":
        task, model, architectures = settings.task, settings.model, list(ARCHITECTURES[settings.task])
        architecture = model if model in architectures else architectures[0]
        if model is None or model in architectures:
            checkpoint = find_checkpoint(
                settings.encoder or (DEFAULT_CLASSIFIER if task == "classify" else _DEFAULT_ENCODER)
            )
            if checkpoint.spec is None or checkpoint.spec.architecture != "timm":
                raise UsageError(f"--encoder takes a timm model, which {checkpoint.name} is not")
        else:
            choices = "a timm model" if task == "classify" else ", ".join(architectures)
            wrong = UsageError(f"-m for {task} takes {choices} or an earlier {task} run, not {model}")
            if settings.encoder:
                raise UsageError(f"give either -m {model} or --encoder: both say what to start from")
            if any(model in others for others in ARCHITECTURES.values()):
                raise wrong
            checkpoint = find_checkpoint(model)
            if checkpoint.spec is None or checkpoint.spec.task != task:
                raise wrong
            if checkpoint.spec.architecture != "timm":
                architecture = checkpoint.spec.architecture
        spec = structs.replace(checkpoint.spec, task=task, architecture=architecture, classes=dict(classes))
        return cls(checkpoint, with_colouring_options(spec, settings))

    def model(self, spec: ModelSpec) -> Trainable:
        """With a new head, which keeps the rows of the classes whose names the old one knew."""
        old, folder = self.checkpoint.spec, self.checkpoint.folder()
        assert old
        weights = read_weights(folder)
        if old.architecture == "timm":
            model = Blueprint(**spec.blueprint).build(folder)
            head = str(self.checkpoint.settings("config.json")["pretrained_cfg"].get("classifier"))
        else:
            if old.encoder_options != spec.encoder_options:
                raise UsageError(f"{self.checkpoint.name} takes only --size {old.fixed_side}")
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
                _keep_known_rows(new, spec.outputs, weights[f"{head}.{name}"], old.outputs)
        return model


def _keep_known_rows(new: Tensor, new_names: list[str], old: Tensor, old_names: list[str]) -> None:
    if not old_names or old.numel() * len(new_names) != new.numel() * len(old_names):
        return  # the old head read other features
    row_of = {name.casefold(): row for row, name in enumerate(old_names)}
    for row, name in enumerate(new_names):
        if name.casefold() in row_of:
            new.view(len(new_names), -1)[row] = old.reshape(len(old_names), -1)[row_of[name.casefold()]]
