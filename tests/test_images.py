"""Images as users really save them give the picture that a viewer shows."""

import io
import struct
import zlib
from pathlib import Path, PurePath

import numpy as np
import pytest
from PIL import Image

from cvtool.errors import InputError
from cvtool.media.image import enable_heif
from cvtool.media.reading import read_frames
from cvtool.media.source import Source

enable_heif()


def frames_of(path):
    return list(read_frames(Source(str(path), PurePath(Path(path).name))))


def pixels_of(path, size=None):
    (frame,) = frames_of(path)
    pixels = frame.pixels(size)
    assert pixels.shape[1::-1] == (size or frame.size)
    return pixels


def difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


# How a camera stores the upright picture under each tag, from the EXIF standard's table.
STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif", ".heic"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_comes_out_upright(cat, orientation, suffix):
    upright = cat.resize((192, 128))
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(STORED[orientation](np.asarray(upright))).save(
        f"a{suffix}", exif=exif.tobytes(), quality=90 if suffix != ".tif" else None
    )
    assert difference(pixels_of(f"a{suffix}"), upright) < 4
    assert difference(pixels_of(f"a{suffix}", (48, 32)), upright.resize((48, 32), Image.BILINEAR)) < 4


def test_broken_exif_is_passed_over(cat):
    cat.save("a.jpg", exif=b"Exif\0\0garbage" * 3, quality=95)
    assert difference(pixels_of("a.jpg"), cat) < 3


@pytest.mark.parametrize(
    ("name", "dtype", "white"),
    [
        ("a.png", np.uint16, 65535),
        ("a.tif", np.uint16, 65535),
        ("a.pgm", np.uint16, 65535),
        ("a.tif", ">u2", 65535),
        ("a.png", np.uint16, 4095),
        ("a.tif", np.uint16, 4095),
        ("a.tif", np.uint16, 1023),
        ("a.png", np.uint16, 255),
        ("a.tif", np.int32, 65535),
        ("a.tif", np.float32, 1),
        ("a.tif", np.float32, 255),
    ],
)
def test_deep_grey_keeps_its_tones(cat, name, dtype, white):
    grey = np.asarray(cat.convert("L"))
    Image.fromarray((grey / 255 * white).astype(dtype)).save(name)
    assert difference(pixels_of(name), np.dstack([grey] * 3)) < 1


@pytest.mark.parametrize(("low", "high"), [(0, 1.1), (0, 1e-3), (0, 3e4), (-1000, 3000), (290, 310)])
def test_floats_of_any_range_fill_the_scale(low, high):
    ramp = np.linspace(low, high, 256, dtype=np.float32)[None].repeat(2, 0)
    ramp[1, :3] = np.nan, np.inf, -np.inf
    Image.fromarray(ramp).save("a.tif")
    assert pixels_of("a.tif")[0, :, 0].tolist() == list(range(256))


@pytest.mark.parametrize(
    ("mode", "name"), [("L", "a.jpg"), ("P", "a.png"), ("CMYK", "a.jpg"), ("CMYK", "a.tif"), ("1", "a.png")]
)
def test_other_colour_modes_become_rgb(cat, mode, name):
    cat.convert(mode).save(name)
    assert difference(pixels_of(name), cat.convert(mode).convert("RGB")) < 5


@pytest.mark.parametrize(
    ("mode", "name"), [("RGBA", "a.png"), ("LA", "a.png"), ("RGBA", "a.tif"), ("RGBA", "a.gif")]
)
def test_transparent_pixels_are_white(mode, name):
    picture = Image.new("RGBA", (8, 8), (200, 0, 0, 0))
    picture.paste((0, 0, 0, 255), (0, 0, 4, 8))
    picture.convert(mode).save(name)
    pixels = pixels_of(name)
    assert (pixels[:, :4] == 0).all() and (pixels[:, 4:] == 255).all()


@pytest.mark.parametrize("format", ["HEIF", "AVIF", "WEBP", "BMP", "GIF", "PNG", "JPEG2000", "PPM"])
@pytest.mark.parametrize("name", ["a.jpg", "no-extension", "a.mp4"])
def test_content_decides_the_format(cat, format, name):
    small = cat.resize((96, 64))
    small.save(name, format)
    assert difference(pixels_of(name), small) < 6


def test_every_page_of_a_tiff_is_read():
    pages = [Image.new("L", (10 + page, 10), 50 * page) for page in range(3)]
    pages[0].save("a.tif", save_all=True, append_images=pages[1:])
    found = [(frame.index, frame.time, frame.size, frame.pixels()[0, 0, 0]) for frame in frames_of("a.tif")]
    assert found == [(0, None, (10, 10), 0), (1, None, (11, 10), 50), (2, None, (12, 10), 100)]


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp"])
def test_an_animation_has_frames_with_times(name):
    shown = [Image.new("RGB", (8, 8), (level,) * 3) for level in (0, 128, 255)]
    shown[0].save(name, save_all=True, append_images=shown[1:], duration=[200, 50, 100], lossless=True)
    found = [(frame.index, round(frame.time, 3), frame.pixels()[0, 0, 0]) for frame in frames_of(name)]
    assert found == [(0, 0, 0), (1, 0.2, 128), (2, 0.25, 255)]


def test_a_phone_photo_with_a_second_picture_is_one_picture(cat):
    cat.save("a.jpg", "MPO", save_all=True, append_images=[Image.new("RGB", (40, 30))])
    assert difference(pixels_of("a.jpg"), cat) < 5


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "AVIF", "HEIF"])
@pytest.mark.parametrize("kept", [0.01, 0.6])
def test_a_truncated_image_is_an_error(cat, format, kept):
    whole = io.BytesIO()
    cat.save(whole, format)
    Path("a").write_bytes(whole.getvalue()[: int(whole.tell() * kept)])
    with pytest.raises(InputError):
        pixels_of("a")


@pytest.mark.parametrize("ending", [b"\xff\xd9", bytes(20_000)], ids=["end marker", "zeros"])
@pytest.mark.parametrize("size", [None, (100, 60)])
def test_a_jpeg_with_missing_data_is_never_half_grey(cat, ending, size):
    cat.save("a.jpg")
    Path("a.jpg").write_bytes(Path("a.jpg").read_bytes()[:9000] + ending)
    with pytest.raises(InputError, match="damaged"):
        pixels_of("a.jpg", size)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_that_really_is_grey_is_read(progressive):
    Image.new("RGB", (99, 70), (128,) * 3).save("a.jpg", progressive=progressive)
    assert (pixels_of("a.jpg") == 128).all()


def test_too_many_pixels_are_refused_from_the_header():
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 20_000, 20_000, 8, 2, 0, 0, 0))
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b""))
    with pytest.raises(InputError, match="past the limit of 260 megapixels"):
        frames_of("a.png")


def test_real_photos_agree_in_every_orientation(real_data):
    upright, *turned = (pixels_of(path, (180, 120)) for path in sorted(real_data.glob("formats/exif/*.jpg")))
    assert len(turned) == 3
    assert max(difference(upright, other) for other in turned) < 3  # each shows its own number


def test_one_real_picture_agrees_across_formats(real_data):
    folder = real_data / "formats" / "pillow"
    reference = pixels_of(folder / "hopper.png")
    for name in ("hopper.avif", "hopper.bmp", "hopper.gif", "hopper.webp"):
        assert difference(pixels_of(folder / name), reference) < 8, name
    for name in ("hopper_16bit.pgm", "hopper_gray.jpg"):
        assert difference(pixels_of(folder / name)[..., 0], Image.fromarray(reference).convert("L")) < 8, name
    assert difference(pixels_of(folder / "pil_sample_cmyk.jpg"), pixels_of(folder / "pil_sample_rgb.jpg")) < 8


def test_no_real_sample_comes_out_blank(real_data):
    samples = [path for path in real_data.glob("formats/*/*") if "LICENSE" not in path.name]
    assert len(samples) > 30
    for path in samples:
        if path.name != "multipage.tiff":  # its pages are plain colours
            assert np.ptp(frames_of(path)[0].pixels()) > 30, path
