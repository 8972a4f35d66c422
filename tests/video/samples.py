"""Videos whose content is known exactly, and small random checkpoints that transformers saves."""

from pathlib import Path

import numpy as np
import torch
import transformers

from tests.motion.scenes import photo
from tests.support import write_video

IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
SMALL |= {f"decoder_{name}": value // 2 for name, value in SMALL.items() if name != "num_hidden_layers"}


def save_videomae(folder, kind="VideoMAEForPreTraining", **settings):
    """Takes 4 frames of 32 pixels. No bias or norm is left at its neutral value."""
    torch.manual_seed(0)
    config = transformers.VideoMAEConfig(
        **SMALL
        | {"image_size": 32, "patch_size": 8, "num_frames": 4, "decoder_num_hidden_layers": 2}
        | settings
    )
    model = getattr(transformers, kind)(config).eval()
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) * 0.08
    model.save_pretrained(folder)
    return model


def normalised(clips):
    """(B, T, S, S, 3) uint8 as transformers takes it."""
    mean, std = map(torch.tensor, IMAGENET.values())
    return ((torch.as_tensor(np.asarray(clips)) / 255 - mean) / std).movedim(-1, -3)


def numbered_frames(count, size=(64, 48)):
    """Two flat halves, whose brightness spells the frame's number."""
    for number in range(count):
        levels = np.repeat(np.array(divmod(number, 25)) * 9 + 16, size[0] // 2)
        yield np.broadcast_to(levels[None, :, None], (size[1], size[0], 3)).astype(np.uint8)


def number_of(pixels):
    width = pixels.shape[1]
    high, low = (round((pixels[:, x].mean() - 16) / 9) for x in (width // 4, 3 * width // 4))
    return 25 * high + low


def wandering_object(seed, pan, count=72, size=(320, 240), side=32):
    """A red, textured square that crosses grey gravel, while the camera moves by `pan` pixels a frame."""
    rng = np.random.default_rng(seed)
    world = np.array(photo("gravel", (512, 512)))
    thing = np.array(photo("chelsea", (side, side))) // np.array([2, 4, 4], np.uint8) + np.uint8([120, 0, 0])
    room, start = np.array(size) - side, rng.uniform(0, 1, 2)
    speed = rng.choice([-1, 1], 2) * rng.uniform(1.5, 4, 2)
    for t in range(count):
        frame = np.roll(world, (pan[1] * t, pan[0] * t), (0, 1))[: size[1], : size[0]].copy()
        x, y = np.rint(room * np.abs((start + speed * t / room) % 2 - 1)).astype(int)
        frame[y : y + side, x : x + side] = thing
        yield frame


def object_tokens(pixels, patch=16):
    """(steps, side, side): the tokens of a clip of `wandering_object` that have some of its red."""
    frames, size = pixels.shape[:2]
    is_red = pixels[..., 0].int() - pixels[..., 1].int() > 70
    return is_red.view(frames // 2, 2, size // patch, patch, size // patch, patch).sum((1, 3, 5)) > 16


def sliding(rng, direction, count=12, side=48):
    """A picture that slides down (1) or stays still (0). No single frame tells which."""
    world = np.array(photo("astronaut", (96, 96)))
    top, left = rng.integers(0, 96, 2)
    return [np.roll(world, (top + 2 * direction * t, left), (0, 1))[:side, :side] for t in range(count)]


def sliding_clips(folder, counts=(("train", 10), ("val", 4))):
    rng = np.random.default_rng(0)
    for part, count in counts:
        for label, direction in (("sliding", 1), ("<still>", 0)):
            Path(folder, part, label).mkdir(parents=True)
            for number in range(count):
                write_video(f"{folder}/{part}/{label}/{number}.mp4", sliding(rng, direction))
    return folder
