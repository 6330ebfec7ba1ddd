// says: past the end of `sums` and into `counts`
// says: "severity":"error"
__global__ void stage(float *out, int n) {
    extern __shared__ char bytes[];
    float *sums = (float *)bytes;
    int *counts = (int *)(bytes + 3 * n); //~ cause
    sums[threadIdx.x] = 2;
    counts[threadIdx.x] = 1;
    __syncthreads();
    out[threadIdx.x] = sums[threadIdx.x] / counts[threadIdx.x]; //~ out-of-bounds
}
int main() {
    float *out;
    cudaMalloc(&out, 256);
    stage<<<1, 64, 512>>>(out, 64);
    cudaFree(out);
}
