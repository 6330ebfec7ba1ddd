// says: `-inf - -inf` is NaN
// says: all values are masked
__global__ void attend(float *out, int valid) {
    float score = threadIdx.x < valid * blockIdx.x ? 0.5f * threadIdx.x : -INFINITY, top = score;
    for (int d = 16; d; d /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, d));
    float shifted = score - top; //~ invalid-number cause
    out[blockIdx.x * 32 + threadIdx.x] = __expf(shifted);
}
int main() {
    float *out;
    cudaMallocManaged(&out, 4 * 128);
    attend<<<4, 32>>>(out, 8);
    cudaDeviceSynchronize();
    cudaFree(out);
}
