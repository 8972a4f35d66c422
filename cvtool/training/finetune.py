"""Sets a fine-tuning run up, afresh or from its saved state, and sees it through."""

import ctypes
import platform
from pathlib import Path

import torch

from cvtool.backends.hardware import Hardware
from cvtool.backends.torch_network import checked_device
from cvtool.errors import CvtoolError, UsageError
from cvtool.metrics.scoring import Scores
from cvtool.models.stages import Trainable
from cvtool.models.trainable import Blueprint
from cvtool.models.weights import read_weights
from cvtool.training.data import Data, read_data
from cvtool.training.learner import Learner, for_training, mixed_precision
from cvtool.training.loop import Listener, Loop
from cvtool.training.report import report_page
from cvtool.training.run_folder import REPORT_FILE, RunFolder, State
from cvtool.training.settings import Settings
from cvtool.training.start import Start
from cvtool.training.task import Task
from cvtool.training.tasks import trainer_of
from cvtool.training.validation import Validation
from cvtool.training.video.pretrain import Pretrain
from cvtool.training.video.reconstruction import Reconstruction
from cvtool.training.video.start import VideoStart
from cvtool.training.video.videos import read_labelled, read_unlabelled

_VIDEO_READERS = {"action": read_labelled, "pretrain": read_unlabelled}


def finetune(
    path: str,
    settings: Settings,
    folder: RunFolder,
    hardware: Hardware,
    began: float,
    listener: Listener,
) -> Scores:
    """Returns the best validation scores. `began` is the command's start on `time.monotonic`'s clock."""
    torch.set_num_threads(hardware.threads)
    keep_freed_memory()
    if folder.is_resuming:
        folder.take()
        state, tensors = folder.read_state()
        state.continue_with(settings)
        hardware = for_training(hardware, state.settings.precision)
        data = _read(path, state.settings, hardware)
        if data.fingerprint != state.data_fingerprint:
            raise CvtoolError(
                f"cannot resume, as the data has changed; start a new run with -m {folder.path}"
            )
        task = trainer_of(settings.task, state.spec.architecture)(state.spec, data, hardware.threads)
        model = _placed(Blueprint(**state.spec.blueprint).build(), hardware)
        learner = Learner(model, task, state.freezing, hardware)
        learner.restore(tensors)
    else:
        if settings.model and Path(settings.model).resolve() == folder.path.resolve():
            raise UsageError("-o would replace the run that -m starts from; choose another folder")
        hardware = for_training(hardware, settings.precision)
        data = _read(path, settings, hardware)
        state, task, model = _begin(data, settings, hardware, began)
        learner = Learner(model, task, state.freezing, hardware)
        folder.take()
    listener.note(f"{data.summary}; {state.spec.description}, {hardware.precision} on {hardware.device}")
    listener.note(f"resuming at step {state.step:,}" if folder.is_resuming else state.freezing.reason)

    validation = (
        Reconstruction(task, model, hardware)
        if isinstance(task, Pretrain)
        else Validation(task, model, state.spec, data.val, hardware)
    )
    max_time = state.settings.max_time
    Loop(task, learner, validation, state, folder, listener).run(hardware, max_time and began + max_time)

    model.load_state_dict(read_weights(folder.path))
    if isinstance(validation, Reconstruction):
        page = validation.report_page(folder.path.name, state)
    else:
        page = report_page(folder.path.name, state, task.headline, validation)
    folder.write(REPORT_FILE, page)
    assert state.best
    return state.best


def _read(path: str, settings: Settings, hardware: Hardware) -> Data:
    if settings.task in _VIDEO_READERS:
        return _VIDEO_READERS[settings.task](path, settings, hardware.threads)
    return read_data(path, settings)


def _begin(data: Data, settings: Settings, hardware: Hardware, began: float) -> tuple[State, Task, Trainable]:
    start = (VideoStart if settings.task in _VIDEO_READERS else Start).of(settings, data.classes)
    trainer = trainer_of(settings.task, start.spec.architecture)
    spec = trainer.design(start.spec, data, settings.size)
    task = trainer(spec, data, hardware.threads)
    if settings.max_time:
        task.probe_deadline = began + settings.max_time / 3
    torch.manual_seed(settings.seed or 0)
    model = _placed(start.model(spec), hardware).eval()
    with torch.no_grad(), mixed_precision(hardware):
        probe = task.probe(model)
    freezing = task.freezing(settings.freeze or "auto", model, len(data.train), probe)
    spec.training = {"start": start.checkpoint.name, "images": len(data.train), "freeze": freezing.reason}
    return (
        State(
            settings=settings, spec=spec, data_fingerprint=data.fingerprint, probe=probe, freezing=freezing
        ),
        task,
        model,
    )


def _placed(model: Trainable, hardware: Hardware) -> Trainable:
    return model.to(checked_device(hardware.device), memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def keep_freed_memory() -> None:
    """glibc hands large blocks back at once, so every step would fault all of its tensors in afresh."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 1 << 30)
        libc.mallopt(mmap_threshold, 1 << 28)
