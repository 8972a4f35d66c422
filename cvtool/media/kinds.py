"""Tells images from videos: by name when searching a folder, by content when reading a file."""

import re

IMAGE_SUFFIXES = frozenset(
    ".apng .avif .bmp .gif .heic .heif .hif .jfif .jp2 .jpe .jpeg .jpg .mpo .pbm .pgm .png .pnm .ppm "
    ".tif .tiff .webp".split()
)
VIDEO_SUFFIXES = frozenset(
    ".264 .265 .3g2 .3gp .asf .avi .dav .dv .flv .h264 .h265 .hevc .ivf .m2t .m2ts .m2v .m4v .mjpeg "
    ".mjpg .mkv .mov .mp4 .mpeg .mpg .mts .mxf .nut .ogv .ts .vob .webm .wmv .y4m".split()
)

SIGNATURE_LENGTH = 16
_IMAGE_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|II[*+]\0|MM\0[*+]|GIF8|BM|RIFF....WEBP|P[1-6f]\s|\0\0\0\x0cjP"
    rb"|....ftyp(hei[cxms]|hev[cxms]|m[is]f1|avi[fs])",
    re.DOTALL,
)


def is_image(signature: bytes, suffix: str) -> bool:
    # A bare Motion JPEG stream starts exactly like one JPEG picture; only its name tells.
    return bool(_IMAGE_SIGNATURE.match(signature)) and suffix not in (".mjpeg", ".mjpg")
