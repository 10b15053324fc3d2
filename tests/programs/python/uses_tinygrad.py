"""Multiplies matrices with tinygrad, which finds OpenCL through ctypes."""

import numpy as np
from tinygrad import Tensor

matrix = (np.arange(256, dtype=np.float32) % 7).reshape(16, 16)
tensor = Tensor(matrix)
product = (tensor @ tensor).relu().sum(axis=0).numpy()

assert (product == (matrix @ matrix).sum(axis=0)).all()
print(product)
