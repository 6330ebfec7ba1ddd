// says: separate launches
// never: __threadfence
__global__ void smooth(volatile int *tmp, int *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    tmp[i] = i + 1; //~ data-race
    __syncthreads();
    out[i] = tmp[(i + 1) % n]; //~ data-race
}
int main() {
    int *tmp, *out;
    cudaMalloc(&tmp, 1024);
    cudaMalloc(&out, 1024);
    cudaMemset(tmp, 0, 1024);
    smooth<<<4, 64>>>(tmp, out, 256);
    cudaFree(tmp);
    cudaFree(out);
}
