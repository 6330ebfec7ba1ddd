"""Mistakes that only a replay finds, each after its correct form."""

import numpy as np
from numba import cuda


@cuda.jit
def fill(out):
    out[cuda.grid(1)] = cuda.grid(1)


@cuda.jit
def double(out, values):
    out[cuda.grid(1)] = 2 * values[cuda.grid(1)]


@cuda.jit
def grow(values):
    value = values[cuda.grid(1)]
    values[cuda.grid(1)] = value * np.float32(2.09) - value


first, second, filled = cuda.stream(), cuda.stream(), cuda.event()
a, b, c = (cuda.device_array(256, np.float32) for _ in range(3))
fill[2, 128, first](a)
filled.record(first)
filled.wait(second)
double[2, 128, second](b, a)
b.copy_to_host()

fill[2, 128, first](a)
double[2, 128, second](b, a)  # ~ stream-race
cuda.synchronize()
fill[1, 128](c)
c.copy_to_host()  # ~ uninitialized

values = cuda.to_device(np.ones(32, np.float32))
for _ in range(1100):
    grow[1, 32](values)
print(values.copy_to_host()[0])
