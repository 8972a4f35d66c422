"""The command's archives, and the same vectors from one plain PyAV decoder."""

import io

import av
import numpy as np

from tests.support import cvtool

COLUMNS = ["source", "w", "h", "src_x", "src_y", "dst_x", "dst_y", "motion_x", "motion_y", "motion_scale"]


def archive(path, format, *options, **how):
    return np.load(io.BytesIO(cvtool("mvextract", path, "--to", format, "-o", "-", *options, **how).stdout))


def vectors_by_frame(npz):
    return np.split(npz["vectors"], npz["offsets"][1:-1])


def plain_vectors(path):
    """Each frame's type and (N, 10) vectors, read one by one."""
    with av.open(str(path)) as container:
        decoder = container.streams.video[0].codec_context
        decoder.options, decoder.thread_count = {"flags2": "+export_mvs"}, 1
        for frame in container.decode(video=0):
            vectors = frame.side_data.get("MOTION_VECTORS") or []
            rows = [[getattr(vector, name) for name in COLUMNS] for vector in vectors]
            yield " IPB"[frame.pict_type], np.array(rows, np.int32).reshape(-1, 10)
