"""Filters an image with OpenCV, which opens the OpenCL loader at run time."""

import cv2
import numpy as np

assert cv2.ocl.haveOpenCL() and cv2.ocl.useOpenCL()
image = cv2.UMat((np.arange(64 * 64 * 3) % 251).astype(np.uint8).reshape(64, 64, 3))
grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
for _ in range(5):
    grey = cv2.blur(grey, (3, 3))
print("sum", grey.get().sum())
