"""Finds the files behind what `-m` names: a built-in name, a folder or weights file, or a Hub id."""

import hashlib
import json
import os
import re
import zlib
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any

from cvtool.checksums import checksum
from cvtool.errors import CvtoolError, UsageError, reason, suggestion
from cvtool.model_spec import RANGES_FILE, SPEC_FILE, ModelSpec
from cvtool.models.weight_files import WEIGHTS_FILES, weight_files
from cvtool.predict import hub
from cvtool.predict.adapter.spec import adapted_spec, head_of
from cvtool.predict.catalogue import BUILT_IN, ModelCard
from cvtool.predict.darknet import darknet_spec
from cvtool.predict.timm_models import timm_hub_id, timm_spec
from cvtool.predict.video_models import SIZES, TRANSFORMERS_TYPES, built_in_spec, transformers_spec
from cvtool.wording import examples

_TASK_OF_MODEL_TYPE = {"detr": "detect", "sam2": "masks", "sam2_video": "masks", "timm": "classify"}
_TASK_OF_MODEL_TYPE |= dict.fromkeys(TRANSFORMERS_TYPES, "embed")
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


def cache_root() -> Path:
    if chosen := os.environ.get("CVTOOL_CACHE"):
        return Path(chosen).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("cvtool")


class Checkpoint(ABC):
    """A model's files. Nothing is downloaded until something about them is asked for."""

    name: str
    source: str
    cache: Path
    ranges_file: Path
    card: ModelCard | None = None

    @property
    @abstractmethod
    def identity(self) -> str: ...

    @property
    def checksum(self) -> str:
        """Of its content, so that a copy has the same."""
        return f"{zlib.crc32(self.identity.encode()):08x}"

    @abstractmethod
    def folder(self) -> Path:
        """With every file in it known to be whole."""

    @abstractmethod
    def _settings_folder(self) -> Path:
        """With at least its JSON files known to be whole."""

    @property
    def is_here(self) -> bool:
        """Whether it can be read without a download."""
        return True

    @property
    def model_card(self) -> Path:
        return self._settings_folder() / hub.MODEL_CARD

    def settings(self, name: str) -> dict[str, Any]:
        """One of its JSON files; empty if there is none of that name."""
        path = self._settings_folder() / name
        return _read_settings(path) if path.exists() else {}

    def processor_settings(self) -> dict[str, Any]:
        nested = self.settings(hub.PROCESSORS_FILE).get("image_processor")
        return nested if isinstance(nested, dict) else self.settings(hub.PROCESSOR_FILE)

    @cached_property
    def task(self) -> str:
        if self.card:
            return self.card.task
        return self.spec.task if self.spec else self._task_in(self._settings_folder() / "config.json")

    @cached_property
    def spec(self) -> ModelSpec | None:
        """None for a DETR or SAM in transformers' layout."""
        if self.name in SIZES:
            return built_in_spec(self.name)
        if self.card and not self.card.is_adapted and self.card.task not in ("classify", "embed"):
            return None
        if (self._settings_folder() / SPEC_FILE).exists():
            return ModelSpec.read(self._settings_folder())
        config = self.settings("config.json")
        if head_of(config):
            return adapted_spec(self)
        if config.get("model_type") in TRANSFORMERS_TYPES:
            return self.encoder_spec()
        return timm_spec(config, self.name) if "pretrained_cfg" in config else None

    def encoder_spec(self) -> ModelSpec:
        """Of a DINOv2 or a VideoMAE."""
        return transformers_spec(self.settings("config.json"), self.processor_settings(), self.name)

    def require_task(self, *tasks: str) -> None:
        if self.task not in tasks:
            command = {"action": "classify", "panoptic": "segment"}.get(self.task, self.task)
            use = "as --mask-model" if self.task == "masks" else f"as -m of `cvtool {command}`"
            raise UsageError(f"{self.name} is not a model for this job; it works {use}")

    def _task_in(self, config: Path) -> str:
        settings = _read_settings(config)
        if head := head_of(settings):
            return head[0]
        model_type = "timm" if "pretrained_cfg" in settings else str(settings.get("model_type"))
        if model_type not in _TASK_OF_MODEL_TYPE:
            raise CvtoolError(
                f"{self.name} is a model of type {model_type} that does not detect, segment or classify "
                "pictures by itself; see `cvtool models list`"
            )
        is_panoptic = "DetrForSegmentation" in settings.get("architectures", ())
        return "panoptic" if is_panoptic else _TASK_OF_MODEL_TYPE[model_type]


class HubCheckpoint(Checkpoint):
    """Downloaded once; later runs never ask the Hub whether it has changed."""

    def __init__(self, name: str, hub_id: str) -> None:
        self.name = name
        self.hub_id = hub_id
        self.source = f"https://huggingface.co/{hub_id}"
        self.card = BUILT_IN.get(name) or next(
            (card for card in BUILT_IN.values() if card.hub_id == hub_id), None
        )
        self.cache = cache_root() / "models" / hub_id.replace("/", "--")
        self.ranges_file = Path(__file__).parent / "ranges" / f"{self.cache.name}.npz"

    @property
    def identity(self) -> str:
        return (self._settings_folder() / hub.MANIFEST).read_text()

    @property
    def is_here(self) -> bool:
        return hub.is_intact(self.cache / "weights", ".json")

    def folder(self) -> Path:
        return self._downloaded("")

    def _settings_folder(self) -> Path:
        return self._downloaded(".json")

    def _downloaded(self, suffix: str) -> Path:
        folder = self.cache / "weights"
        if not hub.is_intact(folder, suffix):
            hub.download(self.hub_id, folder, self._task_in)
        return folder


class LocalCheckpoint(Checkpoint):
    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self._folder = folder
        self.source = str(folder.resolve())
        place = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]
        self.cache = cache_root() / "local" / place
        self.ranges_file = folder / RANGES_FILE

    @property
    def identity(self) -> str:
        states = [file.stat() for file in self._files() if file.exists()]
        return repr([(state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in states])

    @property
    def checksum(self) -> str:
        crc = 0
        for path in filter(Path.exists, self._files()):
            with path.open("rb") as file:
                crc = checksum(file, crc)
        return f"{crc:08x}"

    def folder(self) -> Path:
        weight_files(self._folder)  # raises if there are none
        return self._folder

    def _settings_folder(self) -> Path:
        return self._folder

    def _files(self) -> list[Path]:
        settings = "config.json", hub.PROCESSOR_FILE, hub.PROCESSORS_FILE, SPEC_FILE
        return [*(self._folder / name for name in settings), *weight_files(self._folder)]


class DarknetCheckpoint(LocalCheckpoint):
    def __init__(self, name: str, file: Path) -> None:
        super().__init__(name, file)
        self.file = file

    @cached_property
    def spec(self) -> ModelSpec:
        return darknet_spec(self.file)

    def folder(self) -> Path:
        return self.file.parent

    def _files(self) -> list[Path]:
        return [self.file]


def find_checkpoint(name: str, ask_timm: bool = True) -> Checkpoint:
    """`ask_timm` allows the slow import that a timm name needs the first time it is used."""
    path = Path(name)
    if name in BUILT_IN:
        return HubCheckpoint(name, BUILT_IN[name].hub_id)
    if name and path.is_dir():
        if not any((path / file).exists() for file in (SPEC_FILE, "config.json")):
            hint = f"name one of {examples(runs)}" if (runs := _runs_in(path)) else "name a run's folder"
            raise CvtoolError(f"{name} holds no {SPEC_FILE} or config.json; {hint}")
        return LocalCheckpoint(name, path)
    if path.is_file():
        if path.suffix.lower() == ".weights":
            return DarknetCheckpoint(name, path)
        if path.name not in WEIGHTS_FILES:
            raise UsageError(
                "a weights file must be named model.safetensors or pytorch_model.bin, "
                "beside its config.json, or be Darknet's .weights; for a run, name its folder"
            )
        return LocalCheckpoint(name, path.parent)
    if hub_id := timm_hub_id(name, cache_root(), ask_timm):
        return HubCheckpoint(name, hub_id)
    # A mistyped runs/cells must not be looked for on the network.
    if _HUB_ID.fullmatch(name) and not path.parent.is_dir():
        return HubCheckpoint(name, name)
    if name.lower().startswith("yolo"):
        raise UsageError(
            f"no model or folder named {name}; no YOLO is built in: name a Darknet YOLOv3 .weights file, "
            "a run of `cvtool finetune detect -m yolov3`, or a detector from `cvtool models list`"
        )
    near = suggestion(name, [*BUILT_IN, *_runs_in(path.parent)])
    raise UsageError(f"no model or folder named {name}{near}; see `cvtool models list`")


def _runs_in(folder: Path) -> list[str]:
    return sorted(str(spec.parent) for spec in folder.glob(f"*/{SPEC_FILE}"))


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise CvtoolError(f"cannot read {path}: {reason(error)}") from error
