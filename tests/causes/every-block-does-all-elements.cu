// says: share the elements out by `blockIdx.x`
// never: atomicAdd
__global__ void add(const float *x, float *y, int n) {
    for (int i = threadIdx.x; i < n; i += blockDim.x)
        y[i] += x[i]; //~ data-race cause
}

int main() {
    float *x, *y;
    cudaMalloc(&x, 1024 * sizeof(float));
    cudaMalloc(&y, 1024 * sizeof(float));
    cudaMemset(x, 0x3f, 1024 * sizeof(float));
    cudaMemset(y, 0, 1024 * sizeof(float));
    add<<<4, 64>>>(x, y, 1024);
    cudaFree(x);
    cudaFree(y);
}
