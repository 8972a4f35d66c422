"""mv-extractor at its fastest: vectors only, no files written. Usage: PROCESSES VIDEO..."""

import sys
from multiprocessing import get_context

from mvextractor.videocap import VideoCap


def read(path):
    capture = VideoCap()
    capture.open(path)
    capture.set_decode_frames(False)
    while capture.read()[0]:
        pass
    capture.release()


processes, paths = int(sys.argv[1]), sys.argv[2:]
if processes == 1:
    for path in paths:
        read(path)
else:
    with get_context("fork").Pool(processes) as pool:
        pool.map(read, paths, chunksize=1)
