"""A model with its optimiser: one step of learning, and the tensors that must outlive the process.

A step never waits for the device. This file imports nothing that a bare machine with a GPU lacks.
"""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import cycle
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn.attention import sdpa_kernel

from cvtool.backends.hardware import Hardware
from cvtool.backends.torch_network import ATTENTION
from cvtool.errors import CvtoolError, reason
from cvtool.models.kernels import uses_triton
from cvtool.models.layers import subsample_before_narrow_shortcuts
from cvtool.models.parts import Part, working_on
from cvtool.models.stages import Trainable
from cvtool.training import ranks
from cvtool.training.batch_norm import SharedStatistics
from cvtool.training.precision import mixed_precision
from cvtool.training.replay import Replay

if TYPE_CHECKING:
    from cvtool.training.freezing import Freezing
    from cvtool.training.task import Task

# A batch with more pixels than this is split, and its gradients accumulated.
_PIXELS_PER_PASS = 16 * 256**2
_GPU_BYTES_PER_PIXEL = 4096


class Diverged(CvtoolError):
    pass


class Learner:
    def __init__(self, model: Trainable, task: "Task", freezing: "Freezing", hardware: Hardware) -> None:
        self.model = model
        subsample_before_narrow_shortcuts(model)
        self._task, self._freezing, self._hardware = task, freezing, hardware
        self._device = torch.device(hardware.device)
        self._pixels_per_pass = ranks.from_first(lambda: _pixels_per_pass(self._device))
        self.begin_training()
        self._trained = {
            name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad
        }
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, parameter in self._trained.items():
            decay = task.weight_decay * (parameter.ndim > 1)
            groups.setdefault((task.rate_share(name, freezing), decay), []).append(parameter)
        self._optimizer = torch.optim.AdamW(
            [
                {"params": members, "share": share, "weight_decay": decay}
                for (share, decay), members in groups.items()
            ],
            betas=task.betas,
            fused=True,
        )
        # As a GradScaler does: from the moment that this is 1, the fused optimiser changes nothing.
        self._has_diverged = vars(self._optimizer)["found_inf"] = torch.zeros((), device=self._device)
        self._shares_statistics = ranks.count() > 1 and any(
            isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.training for layer in model.modules()
        )
        self._is_replayable = (
            self._device.type == "cuda" and task.is_replayable and not self._shares_statistics
        )
        self._compiled: dict[nn.Module, Callable[..., Any]] = {}
        self._replay: Replay | None = None

    def begin_training(self) -> None:
        self._task.prepare(self.model, self._freezing)

    def compile(self) -> bool:
        """Fuses the kernels of the task's repeated layers from now on, if on a GPU and it has any."""
        if uses_triton(self._has_diverged):
            layers = (each for each in self.model.modules() if isinstance(each, self._task.repeated_layers))
            self._compiled = {layer: torch.compile(layer.forward, dynamic=False) for layer in layers}
            self._replay = None
        return bool(self._compiled)

    def step(self, batch: Sequence[Tensor], rate: float, batch_size: int | None = None) -> Tensor:
        """`batch` is this rank's share of `batch_size` rows. Returns their loss, on the device.

        Once a loss or its gradient is not finite, the parameters stay as they are and all losses are NaN.
        """
        size, seed = batch_size or len(batch[0]), int(torch.randint(2**31, ()))
        parameters, whole = list(self._trained.values()), Part(ranks.own_rows(size), size, ranks.summed)
        batch = tuple(rows.to(self._device, non_blocking=True) for rows in batch)
        torch.manual_seed(seed + 1)
        with working_on(whole):
            batch = self._task.on_device(batch)
        loss = ranks.summed(self._with_compiled_layers(lambda: self._accumulate(batch, whole, seed)))
        ranks.sum_gradients(parameters)
        norm = torch.nn.utils.clip_grad_norm_(parameters, self._task.largest_gradient, foreach=True)
        self._has_diverged.masked_fill_(~(loss + norm).isfinite(), 1)
        for group in self._optimizer.param_groups:
            group["lr"] = rate * group["share"]
        self._optimizer.step()
        self._optimizer.zero_grad()
        return loss.masked_fill(self._has_diverged.bool(), torch.nan)

    def _accumulate(self, batch: Sequence[Tensor], whole: Part, seed: int) -> Tensor:
        """Leaves the gradients of this rank's rows in the parameters, and returns their share of the loss."""
        rows_per_rank = whole.batch_size / ranks.count()
        pixels = math.ceil(rows_per_rank) * self._task.example_pixels
        passes = min(int(rows_per_rank), math.ceil(pixels / self._pixels_per_pass))

        def sweep(run: Callable[..., Tensor], summed: Callable[[Tensor], Tensor]) -> list[Tensor]:
            losses, first = [], whole.rows.start
            for rows in (ranks.piece(whole.rows, index, passes) for index in range(passes)):
                torch.manual_seed(seed)
                with working_on(Part(rows, whole.batch_size, summed)):
                    losses.append(run(*(each[rows.start - first : rows.stop - first] for each in batch)))
            return losses

        def learn(*part: Tensor) -> Tensor:
            loss = self._loss(*part) * (len(part[0]) / whole.batch_size)
            loss.backward()
            return loss.detach()

        if passes == 1:
            if self._is_replayable:
                self._replay = self._replay or Replay(learn, list(self._trained.values()))
            return sweep(self._replay or learn, ranks.summed)[0]
        totals = self._rehearsed(sweep, passes) if self._task.takes_totals else iter(())
        return torch.stack(sweep(learn, lambda own: next(totals))).sum()

    def _rehearsed(self, sweep: Callable[..., object], passes: int) -> Iterator[Tensor]:
        """The totals that the passes will ask for, in turn. The first needs what the last will add."""
        terms, buffers = list[Tensor](), [(each, each.clone()) for each in self.model.buffers()]

        def note(own: Tensor) -> Tensor:
            terms.append(own)
            return own

        with torch.no_grad():
            sweep(self._loss, note)
            for buffer, before in buffers:
                buffer.copy_(before)
        per_pass = len(terms) // passes
        return cycle([ranks.summed(torch.stack(terms[place::per_pass]).sum(0)) for place in range(per_pass)])

    def _loss(self, *part: Tensor) -> Tensor:
        statistics = SharedStatistics() if self._shares_statistics else nullcontext()
        with mixed_precision(self._hardware), sdpa_kernel(ATTENTION), statistics:
            return self._task.loss(self.model, *part)

    def _with_compiled_layers(self, learn: Callable[[], Tensor]) -> Tensor:
        """Only within a step: validation would compile again for each of its shapes."""
        if layers := self._compiled:
            try:
                for layer, forward in layers.items():
                    vars(layer)["forward"] = forward
                return learn()
            except RuntimeError as error:
                logging.getLogger("cvtool").warning(f"going on without compiling: {reason(error)[:200]}")
                self._compiled, self._replay = {}, None
                self._optimizer.zero_grad()
            finally:
                for layer in layers:
                    del layer.forward
        return learn()

    def tensors(self) -> dict[str, Tensor]:
        """Raises Diverged rather than hand out weights that are not finite."""
        tensors = {f"model/{name}": tensor for name, tensor in self.model.state_dict().items()}
        if not torch.stack([tensor.isfinite().all() for tensor in tensors.values()]).all():
            raise Diverged("the weights are not finite")
        for name, parameter in self._trained.items():
            tensors |= {
                f"{moment}/{name}": value
                for moment, value in self._optimizer.state.get(parameter, {}).items()
            }
        return tensors

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        self.model.load_state_dict(weights_in(tensors))
        for key, value in tensors.items():
            moment, _, name = key.partition("/")
            if moment != "model":
                parameter = self._trained[name]
                # The fused optimiser takes for granted that its tensors have their parameter's layout.
                placed = (
                    value.to(self._device, copy=True)
                    if moment == "step"
                    else torch.empty_like(parameter).copy_(value)
                )
                self._optimizer.state[parameter][moment] = placed


def _pixels_per_pass(device: torch.device) -> int:
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory) // _GPU_BYTES_PER_PIXEL
    return _PIXELS_PER_PASS


def weights_in(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {
        name.removeprefix("model/"): tensor for name, tensor in tensors.items() if name.startswith("model/")
    }
