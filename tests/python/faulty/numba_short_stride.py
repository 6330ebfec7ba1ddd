# says: write `cuda.gridsize(1)` for `cuda.blockDim.x`
import numpy as np
from numba import cuda


@cuda.jit
def bump(data):
    for i in range(cuda.grid(1), data.size, cuda.blockDim.x):
        data[i] += 1  # ~ data-race


data = cuda.to_device(np.zeros(1024, np.float32))
bump[4, 64](data)  # ~ launched
print(data.copy_to_host()[0])
