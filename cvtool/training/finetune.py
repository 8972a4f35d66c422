"""Sets a fine-tuning run up, afresh or from its saved state, and sees it through."""

import math
from pathlib import Path

import torch
from msgspec import structs

from cvtool.allocator import keep_freed_memory
from cvtool.backends.hardware import Hardware
from cvtool.backends.torch_network import checked_device
from cvtool.errors import CvtoolError, UsageError
from cvtool.metrics.scoring import Scores
from cvtool.model_spec import ModelSpec
from cvtool.models.stages import Trainable
from cvtool.models.trainable import Blueprint
from cvtool.models.weights import read_weights
from cvtool.training import calibration, ranks
from cvtool.training.data import Data, Limit
from cvtool.training.launch import Launch
from cvtool.training.learner import Learner
from cvtool.training.loop import Listener, Loop
from cvtool.training.precision import for_training, mixed_precision
from cvtool.training.run_folder import REPORT_FILE, RunFolder
from cvtool.training.settings import Settings
from cvtool.training.state import State, on_host, read_state
from cvtool.training.task import Task
from cvtool.training.tasks import trainer_of
from cvtool.training.validation import Validation

# Shares of --max-time, by which checking the data and then the probe make do with what they have seen.
_CHECKING_ENDS, _PROBING_ENDS = 1 / 5, 1 / 3


def finetune(
    path: str,
    settings: Settings,
    folder: RunFolder | None,
    hardware: Hardware,
    began: float,
    listener: Listener,
) -> Scores:
    """Returns the best validation scores. `began` is the command's start on `time.monotonic`'s clock.

    Only the first rank has a `folder`, and reads the labels and the starting weights. It tells the others.
    """
    torch.set_num_threads(hardware.threads)
    keep_freed_memory()
    if (device := checked_device(hardware.device)).type == "cuda":
        torch.cuda.set_device(device.index or 0)
    with ranks.joined(Launch.current(), device):
        state, tensors = ranks.from_first(lambda: _saved(folder, settings))
        if state:
            before, state.settings = state.settings, settings.continuing(state.settings)
            hardware = for_training(hardware, state.settings.precision)
            data = _read(path, state.settings, hardware, Limit(files=state.checked_files))
            if folder and data.fingerprint != state.data_fingerprint:
                raise CvtoolError(
                    f"cannot resume, as the data has changed; start a new run with -m {folder.path}"
                )
            task = trainer_of(settings.task, state.spec.architecture)(state.spec, data, hardware.threads)
            learner = Learner(_blank(state.spec, hardware), task, state.freezing, hardware)
            learner.restore(tensors)
            state.step_back(before, task.most_lengths)
        else:
            hardware = for_training(hardware, settings.precision)
            limit = Limit(began + _CHECKING_ENDS * (settings.max_time or math.inf))
            data = _read(path, settings, hardware, limit)
            state, task, model = _begin(data, settings, hardware, began)
            learner = Learner(model, task, state.freezing, hardware)
        del tensors
        validation = task.validation(learner.model, state.spec, data, hardware)
        loop = Loop(task, learner, validation, state, folder, listener)
        if folder:
            folder.clear()
            place = hardware.device if ranks.count() == 1 else f"{ranks.count()} {device.type} ranks"
            listener.note(f"{data.summary}; {state.spec.description}, {hardware.precision} on {place}")
            listener.note(f"resuming at step {state.step:,}" if folder.is_resuming else state.freezing.reason)
        max_time = state.settings.max_time
        leaving = task.closing_seconds / 2
        task.closing_seconds += calibration.TIME_SHARE * (max_time or 0)
        loop.run(hardware, max_time and began + max_time)
        if folder:
            learner.model.load_state_dict(read_weights(folder.path))
            folder.write(REPORT_FILE, validation.report_page(folder.path.name, state))
            if isinstance(validation, Validation) and state.spec.architecture != "transformers":
                deadline = max_time and began + max_time - leaving
                calibration.calibrate(learner.model, validation, data.train, folder, deadline)
    assert state.best
    return state.best


def _saved(folder: RunFolder | None, settings: Settings) -> tuple[State | None, dict[str, torch.Tensor]]:
    assert folder
    if folder.is_resuming:
        return read_state(folder)
    if settings.model and Path(settings.model).resolve() == folder.path.resolve():
        raise UsageError("-o would replace the run that -m starts from; choose another folder")
    return None, {}


def _read(path: str, settings: Settings, hardware: Hardware, limit: Limit) -> Data:
    threads = hardware.threads * Launch.current().local_count  # the others are waiting
    return ranks.from_first(lambda: trainer_of(settings.task).read(path, settings, threads, limit))


def _begin(data: Data, settings: Settings, hardware: Hardware, began: float) -> tuple[State, Task, Trainable]:
    """The first rank designs the model. All decode the data, and then the others wait for its probe."""
    if ranks.rank():
        spec = ranks.told()
        task = trainer_of(settings.task, spec.architecture)(spec, data, hardware.threads)
        state, weights = ranks.told()
        model = _blank(state.spec, hardware)
        model.load_state_dict(weights)
        return state, task, model
    start = trainer_of(settings.task).start(settings, data.classes)
    trainer = trainer_of(settings.task, start.spec.architecture)
    spec = trainer.design(start.spec, data, settings.size)
    ranks.tell(spec)
    task = trainer(spec, data, hardware.threads)
    task.probe_deadline = began + _PROBING_ENDS * (settings.max_time or math.inf)
    if task.batch_size % ranks.count() and not settings.batch_size:
        settings = structs.replace(settings, batch_size=task.batch_size + -task.batch_size % ranks.count())
    torch.manual_seed(settings.seed or 0)
    model = _placed(start.model(spec), hardware).eval()
    with torch.no_grad(), mixed_precision(hardware):
        probe = task.probe(model)
    freezing = task.freezing(settings.freeze or "auto", model, len(data.train), probe)
    spec.training = {"start": start.checkpoint.name, "images": len(data.train), "freeze": freezing.reason}
    state = State(
        settings=settings,
        spec=spec,
        data_fingerprint=data.fingerprint,
        checked_files=data.checked_files,
        probe=probe,
        freezing=freezing,
    )
    if ranks.count() > 1:
        ranks.tell((state, on_host(model.state_dict())))
    return state, task, model


def _blank(spec: ModelSpec, hardware: Hardware) -> Trainable:
    return _placed(Blueprint(**spec.blueprint).build(), hardware)


def _placed(model: Trainable, hardware: Hardware) -> Trainable:
    return model.to(checked_device(hardware.device), memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]
