// says: each block has its own `tile`
__global__ void copy(const float *in, float *out) {
    __shared__ float tile[256];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    tile[i] = in[i]; //~ out-of-bounds cause
    __syncthreads();
    out[i] = tile[255 - threadIdx.x];
}

int main() {
    static float host[1024];
    float *in, *out;
    cudaMalloc(&in, sizeof host);
    cudaMalloc(&out, sizeof host);
    cudaMemset(in, 0, sizeof host);
    copy<<<4, 256>>>(in, out);
    cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
    cudaFree(in);
    cudaFree(out);
}
