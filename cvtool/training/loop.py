"""The training loop, for every task."""

import math
import signal
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import torch

from cvtool.backends.hardware import Hardware
from cvtool.errors import CvtoolError, Stopped, UsageError, heeded_signals
from cvtool.metrics.scoring import Scores
from cvtool.training import ranks
from cvtool.training.batches import Batches, derived_seed
from cvtool.training.launch import Launch
from cvtool.training.learner import Diverged, Learner, weights_in
from cvtool.training.run_folder import RunFolder
from cvtool.training.schedule import Schedule, planned_epochs, rate_factor
from cvtool.training.state import State, write_state
from cvtool.training.task import Task
from cvtool.training.validation import PARTIAL, Scorer

_SECONDS_BETWEEN_SAVES = 120
_STEPS_BEFORE_ESTIMATE = 4
_FEWEST_VALIDATIONS = 3
# Reading a loss waits for the GPU, which then waits for the next launch.
_SECONDS_BETWEEN_READINGS = 0.5
_STEPS_BEFORE_COMPILING, _SECONDS_WORTH_COMPILING = 100, 900


class Listener(Protocol):
    def note(self, message: str) -> None: ...

    def step_done(self, epoch: int, progress: float, loss: float) -> None: ...

    def epoch_done(self, line: Scores) -> None: ...


class Loop:
    def __init__(
        self,
        task: Task,
        learner: Learner,
        validation: Scorer,
        state: State,
        folder: RunFolder | None,
        listener: Listener,
    ) -> None:
        """Only the first rank has a `folder`."""
        self._task, self._learner, self._validation = task, learner, validation
        self._state, self._folder, self._listener = state, folder, listener
        settings = state.settings
        self._seed = settings.seed or 0
        self._rate = settings.lr or task.learning_rate
        self._batches = Batches(task, state.probe, settings.batch_size or task.batch_size, self._seed)
        if self._batches.batch_size < ranks.count():
            raise UsageError(
                f"{ranks.count()} ranks cannot share a batch of {self._batches.batch_size}; "
                "start fewer, or a new run with a larger --batch-size"
            )
        self._epochs = planned_epochs(
            settings.epochs,
            task.most_lengths if settings.max_time else 1,
            task.examples_wanted,
            len(task.epoch),
        )
        self._epochs_per_validation = max(
            1, min(task.epochs_per_validation, self._epochs // _FEWEST_VALIDATIONS)
        )
        self._step_seconds: list[float] = []
        self._unread: list[torch.Tensor] = []
        self._validation_seconds: float | None = None
        self._saved_at = time.monotonic()

    def run(self, hardware: Hardware, deadline: float | None) -> None:
        state = self._state
        # A run ends with a validation, which takes a step to get to.
        is_validated = not state.losses and all(self._task.headline in line for line in state.history[-1:])
        total_steps = max(self._epochs * self._batches.per_epoch, state.step + (not is_validated))
        if deadline is None:
            state.progress = state.step / total_steps
        self._schedule = Schedule(total_steps, deadline, state.progress)
        # On a few cores the network needs them all, and preparing a batch takes a fraction of a step.
        workers = min(8, hardware.threads // 8) if hardware.device == "cpu" else min(16, hardware.threads - 1)
        self._save()
        with _signals_held() as self._signals:
            batches = self._batches.starting_at(state.step, workers, hardware.uses_cuda)
            self._compile_at = state.step + _STEPS_BEFORE_COMPILING
            try:
                while state.step < self._schedule.total_steps and state.progress < 1:
                    self._step(batches)
                    stop, is_due = self._agree()
                    if state.step % self._batches.per_epoch == 0 or state.progress >= 1:
                        self._end_epoch()
                        stop, is_due = self._agree(advance=False)
                    if (stop or is_due) and self._saved_step != state.step:
                        self._save()
                    if stop:
                        self._listener.note(f"stopped and saved at step {state.step:,}; --resume continues")
                        raise Stopped(stop)
            except torch.OutOfMemoryError as error:
                raise CvtoolError(
                    f"{hardware.device} is out of memory; lower --batch-size or --size"
                ) from error
            except Diverged as error:
                raise CvtoolError(
                    f"training diverged at step {state.step - len(self._unread):,}: {error}. The run keeps "
                    f"the last good weights; start again with an --lr below {self._rate:g}"
                ) from error

    def _step(self, batches: Iterator[tuple[torch.Tensor, ...]]) -> None:
        state = self._state
        if not self._unread:
            self._unread_since = time.monotonic()
        batch = next(batches)
        torch.default_generator.manual_seed(derived_seed(self._seed, state.step, 1))
        midway = state.progress + 0.5 / self._schedule.total_steps
        loss = self._learner.step(batch, self._rate * rate_factor(midway), self._batches.batch_size)
        self._unread.append(loss)
        state.step += 1
        is_timed = len(self._step_seconds) >= _STEPS_BEFORE_ESTIMATE
        if loss.is_cpu or not is_timed or len(self._unread) * self._step_time > _SECONDS_BETWEEN_READINGS:
            self._read_losses()
        if state.step == _STEPS_BEFORE_ESTIMATE:
            self._tell_expected_time()
        is_long = state.step == self._compile_at and self._seconds_left > _SECONDS_WORTH_COMPILING
        if is_long and self._learner.compile():
            self._listener.note("compiling the network, which a run of this length repays")

    def _read_losses(self) -> None:
        if not self._unread:
            return
        state, losses = self._state, torch.stack(self._unread).tolist()
        self._step_seconds.append((time.monotonic() - self._unread_since) / len(losses))
        for loss in losses:
            self._unread.pop(0)
            if not math.isfinite(loss):
                raise Diverged("the loss or its gradient is not finite")
            state.losses.append(loss)
        self._listener.step_done((state.step - 1) // self._batches.per_epoch + 1, state.progress, losses[-1])

    def _agree(self, advance: bool = True) -> tuple[int, bool]:
        """Any rank's signal, and whether a save is due. The progress is that of the fastest clock."""
        state = self._state
        closing = self._step_time + 1.3 * self._validation_time + self._task.closing_seconds
        state.progress, stop, unsaved_seconds = ranks.highest(
            max(state.progress, self._schedule.progress(state.step, closing) if advance else 0),
            max(self._signals, default=0),
            time.monotonic() - self._saved_at,
        )
        return int(stop), unsaved_seconds > _SECONDS_BETWEEN_SAVES

    def _end_epoch(self) -> None:
        self._read_losses()
        state = self._state
        epoch = (state.step - 1) // self._batches.per_epoch + 1
        is_validated = state.progress >= 1 or epoch % self._epochs_per_validation == 0
        line = {"epoch": epoch, "step": state.step, "loss": round(statistics.fmean(state.losses), 5)}
        if is_validated:
            line |= {name: value for name, value in self._validate(epoch).items() if name != "per_class"}
        line[f"{self._task.examples_name}_per_second"] = round(self._batches.batch_size / self._step_time, 1)
        state.history.append(line)
        state.losses = []
        if is_validated:
            self._agree()
            self._save()
        self._listener.epoch_done(line)

    def _validate(self, epoch: int) -> Scores:
        state, began, deadline = self._state, time.monotonic(), self._schedule.deadline
        scores = self._validation.scores(deadline and deadline - self._task.closing_seconds)
        self._validation_seconds = time.monotonic() - began
        self._learner.begin_training()
        headline = self._task.headline
        # A score on part of the images cannot be weighed against one on all of them.
        earlier = [line[headline] for line in state.history if headline in line and PARTIAL not in line]
        is_best = (
            PARTIAL not in scores and scores.get(headline, 0) >= max(earlier, default=0) - self._task.noise
        )
        if state.best is None or is_best:
            state.best, state.best_step = {"best_epoch": epoch} | scores, state.step
            state.spec.threshold = scores.get("threshold")
        return scores

    def _save(self) -> None:
        """Until the first validation, the latest weights count as the best."""
        self._read_losses()
        state = self._state
        if self._folder:
            tensors = self._learner.tensors()
            best_weights = weights_in(tensors) if state.best_step in (None, state.step) else None
            write_state(self._folder, state, tensors, best_weights)
        ranks.wait_for_all()  # once one has left, torchrun ends the others
        self._saved_at, self._saved_step = time.monotonic(), state.step

    def _tell_expected_time(self) -> None:
        validations = self._epochs / self._epochs_per_validation
        seconds = self._schedule.total_steps * self._step_time + validations * self._validation_time
        left = self._schedule.deadline and self._schedule.deadline - time.monotonic()
        epochs = self._epochs if left is None else max(1, round(self._epochs * min(1, left / seconds)))
        seconds = min(seconds, left or seconds)
        length = f"{seconds / 60:.0f} minutes" if seconds > 90 else f"{max(1, seconds):.0f} seconds"
        self._listener.note(
            f"expecting {epochs:,} epochs of {self._batches.per_epoch:,} steps in about {length}"
        )

    @property
    def _seconds_left(self) -> float:
        by_steps = (self._schedule.total_steps - self._state.step) * self._step_time
        return min(by_steps, (self._schedule.deadline or math.inf) - time.monotonic())

    @property
    def _step_time(self) -> float:
        return statistics.median_low(self._step_seconds[-50:])

    @property
    def _validation_time(self) -> float:
        """Until one has been timed: predicting takes about half as long per pixel as training."""
        steps = self._task.validation_pixels / (self._batches.batch_size * self._task.example_pixels)
        return self._validation_seconds or steps * self._step_time / 2


@contextmanager
def _signals_held() -> Iterator[list[int]]:
    """Collects a first signal, so that the step can end and be saved. A second one acts at once,
    except under torchrun, which repeats what Slurm or systemd has sent to every process."""
    received: list[int] = []
    numbers = heeded_signals()

    def hold(number: int, frame: object) -> None:
        if received and not Launch.is_by_torchrun():
            raise Stopped(number)
        received.append(number)

    earlier = [signal.signal(number, hold) for number in numbers]
    try:
        yield received
    finally:
        for number, handler in zip(numbers, earlier, strict=True):
            signal.signal(number, handler)
