// says: write `blockDim.x` for `gridDim.x`
__global__ void ramp(int *out, int n) {
    int i = blockIdx.x * gridDim.x + threadIdx.x; //~ cause
    if (i < n) out[i] = i;
}

int main() {
    int *out, host[1000];
    cudaMalloc(&out, sizeof host);
    ramp<<<4, 256>>>(out, 1000);
    cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost); //~ uninitialized
    cudaFree(out);
}
