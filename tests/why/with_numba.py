import numpy as np
from numba import cuda


@cuda.jit(device=True)
def weigh(value, row):
    weight = row + 1
    return value * weight


@cuda.jit
def scale_rows(matrix, out):
    column, row = cuda.grid(2)
    total = 0.0
    for k in range(3):
        total += weigh(matrix[row, column], k)
    out[row, column] = total


matrix = cuda.to_device(np.arange(64, dtype=np.float32).reshape(8, 8))
out = cuda.device_array((8, 8), np.float32)
scale_rows[(2, 2), (4, 4)](matrix, out)
print(out.copy_to_host()[3, 5])
