import cupy
import numpy

rng = numpy.random.default_rng(0)
for dtype in ["float16", "float32", "float64", "complex64", "complex128"]:
    a, b = rng.integers(-3, 4, (3, 20, 12)).astype(dtype), rng.integers(-3, 4, (3, 12, 8)).astype(dtype)
    x, y = cupy.asarray(a), cupy.asarray(b)
    assert numpy.array_equal((x @ y).get(), a @ b)
    assert numpy.array_equal((x[0] @ y[1]).get(), a[0] @ b[1])
    assert numpy.array_equal(x[0].T.dot(x[1]).get(), a[0].T @ a[1])

signal = rng.standard_normal((6, 10, 9))
for name in ["fft", "fftn", "ifft2", "rfft", "rfftn"]:
    assert numpy.allclose(getattr(cupy.fft, name)(cupy.asarray(signal)).get(), getattr(numpy.fft, name)(signal))
assert numpy.allclose(cupy.fft.irfft(cupy.fft.rfft(cupy.asarray(signal)), 9).get(), signal)

cupy.random.seed(1)
assert abs(float(cupy.random.rand(10_001).mean()) - 0.5) < 0.02
assert abs(float(cupy.random.randn(10_001).std()) - 1) < 0.05
assert set(cupy.random.randint(0, 4, 100).tolist()) == {0, 1, 2, 3}
print("ok")
