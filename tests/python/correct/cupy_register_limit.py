# With its own choice of registers, ptxas would leave no room for 1,024 threads.
import cupy

SOURCE = r"""
extern "C" __global__ void churn(float *x, int rounds) {
    float held[96];
#pragma unroll
    for (int i = 0; i < 96; i++) held[i] = x[i];
    while (rounds--)
#pragma unroll
        for (int i = 0; i < 96; i++) held[i] = held[i] * held[(i + 1) % 96] + 1;
#pragma unroll
    for (int i = 0; i < 96 && x[0] < 0; i++) x[i] = held[i];
}
"""
kernel = cupy.RawKernel(SOURCE, "churn", options=("--maxrregcount=64",))
kernel((1,), (1024,), (cupy.zeros(96, cupy.float32), cupy.int32(1)))
assert kernel.num_regs <= 64
print("ok")
