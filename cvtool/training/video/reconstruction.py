"""Validates pre-training on held-out clips, under masks that never change, and draws them."""

import time
from statistics import fmean
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import Tensor

from cvtool.backends.hardware import Hardware
from cvtool.formats import html
from cvtool.media.frame import Pixels
from cvtool.metrics.scoring import Scores
from cvtool.models.stages import Trainable
from cvtool.models.video.networks import MaskedAutoencoder
from cvtool.records import Record
from cvtool.training import ranks
from cvtool.training.precision import mixed_precision
from cvtool.training.report import best_scores
from cvtool.training.validation import PARTIAL
from cvtool.training.video.footage import Shot
from cvtool.training.video.masks import token_indices

if TYPE_CHECKING:
    from cvtool.training.state import State
    from cvtool.training.video.pretrain import Pretrain

_SAMPLES, _FRAMES_SHOWN = 4, 8
_VEIL, _OPACITY = (25, 35, 110), 0.7


class Reconstruction:
    def __init__(self, task: "Pretrain", model: Trainable, hardware: Hardware) -> None:
        self._task, self._model, self._hardware = task, cast(MaskedAutoencoder, model), hardware
        self._clips: dict[int, tuple[Tensor, Tensor]] = {}

    def scores(self, deadline: float | None) -> Scores:
        """The targets have unit variance, so 1 − loss is the share of it that is explained."""
        losses, count = list[float](), len(self._task.held_out)
        for index in range(ranks.rank(), count, ranks.count()):
            with torch.no_grad(), mixed_precision(self._hardware):
                losses.append(float(self._model.loss(*self._inputs(index))))
            if deadline and time.monotonic() > deadline:
                break
        losses = ranks.gathered(losses)
        losses = ranks.from_first(lambda: losses)
        remark = {PARTIAL: len(losses)} if len(losses) < count else {}
        return {"val_loss": round(fmean(losses), 5), "explained": round(1 - fmean(losses), 5)} | remark

    def report_page(self, title: str, state: "State") -> bytes:
        losses = {
            name: [(line["epoch"], line[name]) for line in state.history] for name in ("loss", "val_loss")
        }
        return html.page(
            f"{title}: pre-training, {state.spec.description}",
            best_scores(state),
            html.section("Curves", html.line_chart("Error on hidden tokens", losses, "epoch", "loss")),
            self._samples(),
        )

    def _samples(self) -> str:
        figures = []
        for index, piece in enumerate(self._task.held_out[:_SAMPLES]):
            with torch.no_grad(), mixed_precision(self._hardware):
                (filled,) = self._model.reconstruct(*self._inputs(index)).cpu()
            pixels, is_hidden = self._clips[index]
            rows = [pixels.numpy(), veiled(pixels, is_hidden), filled.numpy()]
            sheet = np.vstack([np.hstack(list(row[:: max(1, len(row) // _FRAMES_SHOWN)])) for row in rows])
            figures.append(html.picture(Record.about(piece.video.file).path, sheet, 1100, wide=True))
        remark = "Hidden patches are predicted up to brightness and contrast, which are taken from the clip."
        return html.section(
            "Held-out clips, their masks and their reconstructions", html.paragraph(remark), *figures
        )

    def _inputs(self, index: int) -> list[Tensor]:
        if index not in self._clips:
            torch.manual_seed(index)
            self._clips[index] = self._task.masked(
                Shot.at_random(self._task.held_out[index], may_mirror=False)
            )
        pixels, is_hidden = self._clips[index]
        return [
            tensor.to(self._hardware.device) for tensor in (pixels[None], *token_indices(is_hidden[None]))
        ]


def veiled(pixels: Tensor, is_hidden: Tensor) -> Pixels:
    """A (T, S, S, 3) clip with its hidden tokens darkened."""
    for axis in range(3):
        is_hidden = is_hidden.repeat_interleave(pixels.shape[axis] // is_hidden.shape[axis], axis)
    dark = ((1 - _OPACITY) * pixels + _OPACITY * torch.tensor(_VEIL)).byte()
    return torch.where(is_hidden[..., None], dark, pixels).numpy()
