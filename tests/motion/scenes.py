"""Videos whose motion is known, and the score of a grid against it."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from skimage import data as samples

X265 = {"x265-params": "log-level=none:pools=none", "preset": "fast"}
ENCODINGS = {
    "x264 defaults": ("mp4", "libx264", {}),
    "baseline H.264": ("mp4", "libx264", {"profile": "baseline"}),
    "MPEG-4": ("avi", "mpeg4", {"b": "1500k", "bf": "2"}),
    "MPEG-2": ("ts", "mpeg2video", {"b": "1500k", "bf": "2"}),
    "HEVC": ("mp4", "libx265", X265),
    "VP9": ("webm", "libvpx-vp9", {"deadline": "realtime", "cpu-used": "8", "b": "1000k"}),
}
"""Suffix, encoder and its options."""


def photo(name, size):
    return Image.fromarray(getattr(samples, name)()).convert("RGB").resize(size, Image.Resampling.BICUBIC)


def _view(picture, left, top, size):
    return picture.transform(size, Image.AFFINE, (1, 0, left, 0, 1, top), Image.Resampling.BICUBIC)


@dataclass
class Pan:
    frames: list
    background: np.ndarray
    """(T, 2): how far the background has moved since the previous frame."""
    object: np.ndarray
    boxes: np.ndarray
    """(T, 4): where the object is."""

    def score(self, archive, cell=16):
        """Shares of predicted frames' cells: valid; of those, within 1 px; the same two on the object."""
        motion, valid = archive["motion"], archive["valid"]
        predicted = (archive["types"] != "I")[:, None, None]
        y, x = np.mgrid[: motion.shape[1], : motion.shape[2]] * cell
        x1, y1, x2, y2 = self.boxes.T[..., None, None]
        centred = (x1 <= x + cell / 2) & (x + cell / 2 < x2) & (y1 <= y + cell / 2) & (y + cell / 2 < y2)
        inside = (x1 <= x) & (x + cell <= x2) & (y1 <= y) & (y + cell <= y2) & predicted
        truth = np.where(centred[..., None], self.object[:, None, None], self.background[:, None, None])
        right = np.linalg.norm(motion - truth, axis=-1) <= 1
        everywhere = np.broadcast_to(predicted, valid.shape)
        return [
            share
            for cells in (everywhere, inside)
            for share in (valid[cells].mean(), right[cells & valid].mean())
        ]


def pan(count=60, size=(320, 240), texture="gravel", speed=1.0):
    """The picture pans by fractions of a pixel, faster and slower; an object takes its own path."""
    t = np.arange(count)
    background = speed * np.stack([1 + 4 * np.sin(t / 6), 2 * np.cos(t / 9)], 1)
    camera = -background.cumsum(0)
    camera -= camera.min(0) - 4
    world = photo(texture, tuple((camera.max(0) + size + 8).astype(int)))
    side = min(size) // 3
    room = (np.array(size) - side) / 2
    corners = np.rint(room + 0.9 * room * np.stack([np.sin(-t / 20), np.cos(t / 13)], 1)).astype(int)
    thing = photo("chelsea", (side, side))
    frames = [_view(world, left, top, size) for left, top in camera]
    for frame, corner in zip(frames, corners, strict=True):
        frame.paste(thing, tuple(corner))
    steps = np.diff(corners, axis=0, prepend=corners[:1])
    return Pan([np.array(frame) for frame in frames], background, steps, np.hstack([corners, corners + side]))


def steady_pan(count, step, size=(160, 128)):
    world = photo("gravel", (512, 512))
    return [np.roll(world, (step[1] * n, step[0] * n), (0, 1))[: size[1], : size[0]] for n in range(count)]


BURSTS = ((1.0, 2.2), (4.0, 5.0))


def bursts(noise=4, rate=25, size=(320, 240), side=48, speed=3):
    """Six seconds of a still, noisy scene. An object moves right in the first burst, down in the second."""
    random = np.random.default_rng(0)
    scene, thing = np.array(photo("camera", size)), np.array(photo("chelsea", (side, side)))
    for time in np.arange(6 * rate) / rate:
        x, y = (round(20 + speed * rate * (np.clip(time, start, end) - start)) for start, end in BURSTS)
        frame = scene.copy()
        frame[y : y + side, x : x + side] = thing
        yield (frame + noise * random.standard_normal((*frame.shape[:2], 1))).clip(0, 255).astype(np.uint8)
