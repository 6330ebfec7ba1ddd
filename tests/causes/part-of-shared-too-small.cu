// says: past the end of `keys` and into `values`
__global__ void pair_up(float *out, int n) {
    extern __shared__ float memory[];
    float *keys = memory;
    float *values = keys + n - 8; //~ cause
    values[threadIdx.x] = 1;
    __syncthreads();
    keys[threadIdx.x] = 2; //~ out-of-bounds
    __syncthreads();
    out[threadIdx.x] = keys[threadIdx.x] * values[threadIdx.x];
}
int main() {
    float *out;
    cudaMalloc(&out, 256);
    pair_up<<<1, 64, 512>>>(out, 64);
    cudaFree(out);
}
