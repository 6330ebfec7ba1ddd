// says: through the read-only cache after writing it
__global__ void swap(int *x, int *out) {
    x[threadIdx.x] = threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = __ldg(&x[31 - threadIdx.x]); //~ data-race cause
}

int main() {
    int *x, *out;
    cudaMalloc(&x, 32 * sizeof(int));
    cudaMalloc(&out, 32 * sizeof(int));
    swap<<<1, 32>>>(x, out);
    cudaFree(x);
    cudaFree(out);
}
