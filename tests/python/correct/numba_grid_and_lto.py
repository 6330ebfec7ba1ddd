import numpy as np
from numba import cuda


@cuda.jit
def rotate(cells, rounds):
    i, grid = cuda.grid(1), cuda.cg.this_grid()
    for _ in range(rounds):
        value = cells[(i + 40) % cells.size]
        grid.sync()
        cells[i] = value
        grid.sync()


@cuda.jit("void(f2[:])", lto=True)
def magnitude(x):
    x[0] = abs(x[0])


cells = np.arange(96)
rotate[3, 32](cells, 2)
assert (cells == np.roll(np.arange(96), -80)).all()

assert "abs.f16" in magnitude.inspect_lto_ptx(magnitude.signatures[0])
print("ok")
