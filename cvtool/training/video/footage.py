"""Training clips, straight from the videos: one decode gives their pixels and their motion."""

import io
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import get_worker_info
from torchvision.ops import roi_align

from cvtool.errors import CvtoolError, InputError, reason
from cvtool.formats.datasets.dataset import log
from cvtool.media.frame import Pixels, Size, with_short_side
from cvtool.media.timeline import Opener, Timeline, picks, reopener
from cvtool.media.video import Video, VideoFrame
from cvtool.media.viewing import clip_numbers
from cvtool.models.video.config import VideoConfig
from cvtool.motion.field import MACROBLOCK
from cvtool.motion.reencoding import COPY_RATE, copy_with_vectors
from cvtool.motion.subject import subject_motion
from cvtool.motion.vectors import EXPORT_OPTIONS
from cvtool.training.video.spool import Spool
from cvtool.training.video.videos import Piece

# A copy is a little larger than the network sees it, so that zoomed crops stay sharp.
_COPY_SHARE, _SMALLEST_COPY = 1.3, 240
# With this many times a copy's short side, decoding the original again and again costs more than copying.
_WORTH_SHRINKING = 2.2

Picked = tuple[VideoFrame, VideoFrame | None]
"""A frame, and the one before it."""


@dataclass(frozen=True)
class Shot:
    """A clip of a piece, and the part of its pictures to keep. All lengths are shares, from 0 to 1."""

    piece: Piece
    position: float = 0.5
    left: float = 0
    top: float = 0
    width: float = 1
    height: float = 1
    mirrored: bool = False

    @classmethod
    def at_random(cls, piece: Piece, may_mirror: bool = True) -> Self:
        """By torch's generator. Its shape lies between the picture's own and a square."""
        position, zoom, squaring, left, top, mirror = torch.rand(6).tolist()
        aspect = piece.video.size[0] / piece.video.size[1]
        narrowing, scale = aspect ** (squaring**2), 1 - 0.3 * zoom
        width, height = scale * min(1, 1 / narrowing), scale * min(1, narrowing)
        mirrored = may_mirror and mirror < 0.5
        return cls(piece, position, left * (1 - width), top * (1 - height), width, height, mirrored)

    def pixels(self, frame: VideoFrame, side: int) -> Pixels:
        width, height = round(side / self.width), round(side / self.height)
        left, top = min(round(self.left * width), width - side), min(round(self.top * height), height - side)
        return frame.pixels((width, height))[top : top + side, left : left + side]

    def cells(self, blocks: Tensor, size: Size, side: int) -> Tensor:
        """(side, side) means of `blocks`, a map of a picture of `size`."""
        across, down = size[0] / MACROBLOCK, size[1] / MACROBLOCK
        left, top = self.left * across, self.top * down
        region = torch.tensor([[0, left, top, left + self.width * across, top + self.height * down]])
        cells: Tensor = roi_align(blocks[None, None], region, side, aligned=True)[0, 0]
        return cells


class Footage:
    """What a shot gives depends on it alone, never on what was read before, so resuming is exact."""

    def __init__(
        self,
        groups: Sequence[Sequence[Piece]],
        config: VideoConfig,
        stride: int,
        threads: int,
        with_motion: bool,
    ) -> None:
        """Should a video go missing, the next of its group that is still there stands in for it."""
        self._places = {piece: (group, place) for group in groups for place, piece in enumerate(group)}
        pieces = list(self._places)
        self._lost: set[str] = set()
        self._config, self._stride, self._threads, self._with_motion = config, stride, threads, with_motion
        self._copy_side = max(_SMALLEST_COPY, round(_COPY_SHARE * config.size))
        self._slots = {piece: slot for slot, piece in enumerate(filter(self._is_copied, pieces))}
        self._copies = Spool(len(pieces))
        self._damaged: set[str] = set()

    def clips(self, shots: Sequence[Shot]) -> tuple[Tensor, Tensor]:
        """(B, T, S, S, 3) uint8 RGB, and how much the subject moves in each token, if that was asked for."""
        config = self._config
        pixels = torch.empty(len(shots), config.frames, config.size, config.size, 3, dtype=torch.uint8)
        motion = torch.zeros(len(shots), *config.grid)
        with ThreadPoolExecutor(1 if get_worker_info() else self._threads) as pool:
            list(pool.map(self._fill, shots, pixels, motion))
        return pixels, motion

    def _fill(self, shot: Shot, pixels: Tensor, motion: Tensor) -> None:
        group, place = self._places[shot.piece]
        for piece in (group[(place + later) % len(group)] for later in range(len(group))):
            if (path := piece.video.file) not in self._lost:
                try:
                    return self._film(replace(shot, piece=piece), pixels, motion.zero_())
                except (InputError, OSError) as error:
                    self._lost.add(path)
                    log.warning(f"{path} can no longer be read ({reason(error)}); going on without it")
        raise CvtoolError(
            f"{shot.piece.video.file} can no longer be read, nor any video to take its place; "
            "put it back, and add --resume"
        )

    def _film(self, shot: Shot, pixels: Tensor, motion: Tensor) -> None:
        config, piece, nearby = self._config, shot.piece, list[VideoFrame]()
        numbers = clip_numbers(piece.count, config.frames, self._stride, shot.position)
        if piece in self._slots:
            copy = self._copies.get(self._slots[piece], partial(self._copy, piece))
            reopen = partial(self._exporting, lambda: Video(io.BytesIO(copy)))
            frames = _padded(reopen, Timeline(COPY_RATE, piece.count), numbers, [])
        else:
            frames = self._originals(piece, numbers, self._with_motion)
        for index, (frame, previous) in enumerate(frames):
            pixels.numpy()[index] = _turned(shot.pixels(frame, config.size), shot.mirrored)
            nearby += [previous, frame] if previous else [frame]
            if self._with_motion and (index + 1) % config.tubelet == 0:
                if (blocks := subject_motion(reversed(nearby))) is not None:
                    cells = shot.cells(torch.from_numpy(blocks.copy()), frame.size, config.grid[1])
                    motion[index // config.tubelet] = cells.flip(1) if shot.mirrored else cells
                nearby.clear()

    def _is_copied(self, piece: Piece) -> bool:
        video = piece.video
        is_large = min(video.size) > _WORTH_SHRINKING * self._copy_side
        return is_large or not video.can_seek or (self._with_motion and not video.has_vectors)

    def _copy(self, piece: Piece) -> bytes:
        size = piece.video.size
        width, height = (
            2 * math.ceil(side / 2) for side in with_short_side(size, min(*size, self._copy_side))
        )
        frames = self._originals(piece, range(piece.count), with_vectors=False)
        return copy_with_vectors(frame.pixels((width, height)) for frame, _ in frames)

    def _originals(self, piece: Piece, numbers: Sequence[int], with_vectors: bool) -> Iterator[Picked]:
        path, problems = piece.video.file, list[InputError]()
        with open(path, "rb") as file:
            reopen = partial(self._exporting, reopener(file)) if with_vectors else reopener(file)
            yield from _padded(reopen, piece.video.timeline, [piece.first + n for n in numbers], problems)
        if problems and path not in self._damaged:
            self._damaged.add(path)
            log.warning(f"{path}: {problems[0]}; training on its good frames")

    def _exporting(self, reopen: Opener) -> Video:
        video = reopen()
        if self._with_motion:
            video.decoder.options |= EXPORT_OPTIONS
        return video


def _turned(pixels: Pixels, mirrored: bool) -> Pixels:
    # Reversing runs of three bytes is several times faster than reversing with a channel axis.
    return pixels.view("V3")[:, ::-1].copy().view(np.uint8) if mirrored else pixels


def _padded(
    reopen: Opener, timeline: Timeline, numbers: Sequence[int], problems: list[InputError]
) -> Iterator[Picked]:
    """A frame for each of the sorted `numbers`. The last good one stands in for those past it.

    If there is none at all, the clip moves towards the video's start, which is known to be good.
    """
    done, latest = 0, None
    try:
        for number, frame, previous in picks(timeline.frames_from(reopen, numbers[0]), numbers):
            latest = frame, previous
            while done < len(numbers) and numbers[done] == number:
                done += 1
                yield latest
        if latest and latest[0].video.damage:
            problems.append(latest[0].video.damage)
    except InputError as error:
        if latest is None and numbers[0] == 0:
            raise
        problems.append(error)
    if latest:
        yield from [latest] * (len(numbers) - done)
    else:
        yield from _padded(reopen, timeline, [n - (numbers[0] + 1) // 2 for n in numbers], problems)
