import math

import numpy as np
from numba import cuda, float32

TILE = 8


@cuda.jit
def multiply(a, b, c):
    left = cuda.shared.array((TILE, TILE), float32)
    right = cuda.shared.array((TILE, TILE), float32)
    x, y = cuda.grid(2)
    tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0)
    for start in range(0, a.shape[1], TILE):
        left[ty, tx] = a[y, start + tx]
        right[ty, tx] = b[start + ty, x]
        cuda.syncthreads()
        for k in range(TILE):
            total += left[ty, k] * right[k, tx]
        cuda.syncthreads()
    c[y, x] = total


@cuda.jit
def histogram(values, bins):
    local = cuda.shared.array(16, np.int32)
    if cuda.threadIdx.x < 16:
        local[cuda.threadIdx.x] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        cuda.atomic.add(local, values[i] % 16, 1)
    cuda.syncthreads()
    if cuda.threadIdx.x < 16:
        cuda.atomic.add(bins, cuda.threadIdx.x, local[cuda.threadIdx.x])


@cuda.jit(device=True)
def length(x, y):
    return math.sqrt(x * x + y * y)


@cuda.jit
def lengths(x, out):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = length(x[i], np.float32(np.float16(x[i]) + np.float16(1)))


@cuda.jit
def count(items, out):
    out[0] = len(items)


@cuda.vectorize(["f4(f4, f4)"], target="cuda")
def add(x, y):
    return x + y


random = np.random.default_rng(1)
a, b = random.integers(0, 9, (2, 24, 24)).astype(np.float32)
c = cuda.device_array((24, 24), np.float32)
multiply[(3, 3), (TILE, TILE)](cuda.to_device(a), cuda.to_device(b), c)
assert (c.copy_to_host() == a @ b).all()

values, bins = random.integers(0, 1000, 5000), np.zeros(16, np.int32)
histogram[4, 64](values, bins)
assert (bins == np.bincount(values % 16)).all()

stream, x = cuda.stream(), np.arange(100, dtype=np.float32)
out = cuda.managed_array(100, np.float32)
lengths[4, 32, stream](cuda.to_device(x, stream), out)
stream.synchronize()
assert np.allclose(out, np.hypot(x, x + 1))

count[1, 1](((), (), ()), bins)
assert bins[0] == 3

assert (add(x, np.float32(6)) == x + 6).all()
assert cuda.reduce(lambda p, q: p + q)(values) == values.sum()
print("ok")
