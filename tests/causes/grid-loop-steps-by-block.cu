// says: write `blockDim.x * gridDim.x` for `blockDim.x`
// never: atomicAdd
__global__ void bump(float *x, int n) {
    int first = blockIdx.x * blockDim.x + threadIdx.x;
    int stride = blockDim.x; //~ cause
    for (int i = first; i < n; i += stride)
        x[i] += 1; //~ data-race
}

int main() {
    float *x;
    cudaMalloc(&x, 1024 * sizeof(float));
    cudaMemset(x, 0, 1024 * sizeof(float));
    bump<<<4, 64>>>(x, 1024);
    cudaFree(x);
}
