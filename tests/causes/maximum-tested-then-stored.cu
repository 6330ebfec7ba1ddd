// says: atomicMax
// never: second buffer
__global__ void largest(const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (x[i] > y[0]) y[0] = x[i]; //~ data-race cause
}

int main() {
    float *x, *y;
    cudaMalloc(&x, 1024 * sizeof(float));
    cudaMalloc(&y, 1024 * sizeof(float));
    cudaMemset(x, 0x3f, 1024 * sizeof(float));
    cudaMemset(y, 0, 1024 * sizeof(float));
    largest<<<4, 256>>>(x, y);
    cudaFree(x);
    cudaFree(y);
}
