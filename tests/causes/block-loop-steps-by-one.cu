// says: write `c += blockDim.x` for `c++`
// never: __syncthreads
__global__ void bump(float *x, int cols) {
    for (int c = blockIdx.x * cols + threadIdx.x; c < (blockIdx.x + 1) * cols; c++) //~ cause
        x[c] = x[c] * 2 + 1; //~ data-race
}

int main() {
    float *x;
    cudaMalloc(&x, 1024 * sizeof(float));
    cudaMemset(x, 0, 1024 * sizeof(float));
    bump<<<16, 64>>>(x, 64);
    cudaFree(x);
}
