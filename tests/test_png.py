import io

import av
import numpy as np
import pytest
from PIL import Image

from cvtool.media.image import read_image
from cvtool.media.image_writer import FORMAT_OF_SUFFIX, encoded


@pytest.mark.parametrize("size", [(1, 1), (7, 3), (300, 500), (70_000, 2)])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "I;16"])
def test_every_pixel_reads_back(mode, size):
    picture = Image.frombytes(mode, size, np.random.default_rng(0).bytes(4 * size[0] * size[1]))
    if mode == "P":
        picture.putpalette(bytes(range(256)) * 3)
    content = encoded(picture, ".png", b"profile")
    Image.open(io.BytesIO(content)).verify()
    back = Image.open(io.BytesIO(content))
    assert (back.mode, back.size, back.info["icc_profile"]) == (mode, size, b"profile")
    assert back.tobytes() == picture.tobytes() and back.getpalette() == picture.getpalette()
    decoder = av.CodecContext.create("png", "r")
    decoder.options = {"err_detect": "crccheck+explode"}
    assert (decoder.decode(av.Packet(content)) + decoder.decode(None))[0].width == size[0]


@pytest.mark.parametrize("suffix", {name: suffix for suffix, name in FORMAT_OF_SUFFIX.items()}.values())
def test_metadata_of_the_source_is_not_written(suffix):
    exif, source = Image.Exif(), io.BytesIO()
    exif[270] = "secret"
    Image.new("RGB", (300, 200)).save(source, "JPEG", exif=exif, comment="secret", xmp=b"<x>secret</x>")
    (frame,) = read_image(io.BytesIO(source.getvalue()))
    assert b"secret" not in encoded(frame.picture_to_change(), suffix, None)
