// says: only if `threadIdx.x == 0`
__global__ void total(const float *x, float *y) {
    __shared__ float sum;
    if (threadIdx.x == 0) sum = x[blockIdx.x];
    __syncthreads();
    y[blockIdx.x] += sum * x[0]; //~ data-race cause
}

int main() {
    float *x, *y;
    cudaMalloc(&x, 1024 * sizeof(float));
    cudaMalloc(&y, 1024 * sizeof(float));
    cudaMemset(x, 0x3f, 1024 * sizeof(float));
    cudaMemset(y, 0, 1024 * sizeof(float));
    total<<<4, 64>>>(x, y);
    cudaFree(x);
    cudaFree(y);
}
