#include <cstdio>
__global__ void row_sum(float* out, const float* in, int rows, int cols) {
    int t = threadIdx.x;
    if (t >= cols) { return; } //~ cause
    int row = blockIdx.x * (blockDim.x / 32) + t / 32;
    if (row >= rows) { return; }   // never taken
    float s = in[row * cols + t % 32];
    for (int d = 16; d; d /= 2) s += __shfl_down_sync(0xffffffff, s, d); //~ invalid-warp-mask
    if (t % 32 == 0) out[row] = s;
}
int main() {
    float *in, *out; cudaMalloc(&in, 4 * 11 * 4); cudaMalloc(&out, 16); cudaMemset(in, 0, 4 * 11 * 4);
    row_sum<<<4, 32>>>(out, in, 4, 11);
    cudaDeviceSynchronize(); cudaFree(in); cudaFree(out);
}
