"""OpenCV's quickest dense flow, averaged on cells of 16 pixels. Usage: VIDEO OUTPUT"""

import sys

import cv2
import numpy as np

capture, previous, grids = cv2.VideoCapture(sys.argv[1]), None, []
flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
while (frame := capture.read()[1]) is not None:
    grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    if previous is not None:
        dense = flow.calc(previous, grey, None)
        grids.append(cv2.resize(dense, None, fx=1 / 16, fy=1 / 16, interpolation=cv2.INTER_AREA))
    previous = grey
np.savez(sys.argv[2], motion=grids)
