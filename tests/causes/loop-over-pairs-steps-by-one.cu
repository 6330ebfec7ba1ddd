// says: atomicAdd
// never: blockDim.x * gridDim.x
__global__ void repel(float *force, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int j = i + 1; j < n; j++)
        force[j] += 1.0f / (j - i); //~ data-race cause
}

int main() {
    float *x;
    cudaMalloc(&x, 1024 * sizeof(float));
    cudaMemset(x, 0, 1024 * sizeof(float));
    repel<<<8, 128>>>(x, 1024);
    cudaFree(x);
}
