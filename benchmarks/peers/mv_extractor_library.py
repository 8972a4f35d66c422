"""mv-extractor at its fastest: vectors only, no files written. Usage: VIDEO..."""

import sys

from mvextractor.videocap import VideoCap

for path in sys.argv[1:]:
    capture = VideoCap()
    capture.open(path)
    capture.set_decode_frames(False)
    while capture.read()[0]:
        pass
    capture.release()
