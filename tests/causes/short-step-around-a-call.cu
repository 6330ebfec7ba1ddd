// says: write `blockDim.x` for `gridDim.x`
__device__ void bump(float *element) {
    *element += 1; //~ data-race
}

__global__ void all(float *x, int n) {
    for (int i = threadIdx.x; i < n; i += gridDim.x) //~ cause
        bump(x + i);
}

int main() {
    float *x;
    cudaMalloc(&x, 1024 * sizeof(float));
    cudaMemset(x, 0, 1024 * sizeof(float));
    all<<<1, 64>>>(x, 1024);
    cudaFree(x);
}
