import cupy as cp

shift = cp.RawKernel(
    r"""
extern "C" __global__ void shift(const float *in, float *result, float offset) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    result[i] = in[i] + offset;
}""",
    "shift",
)
matrix = cp.arange(64, dtype=cp.float32).reshape(8, 8)
out = cp.empty_like(matrix)
shift((2,), (32,), (matrix, out, cp.float32(145)))
print(out[3, 5].get())
