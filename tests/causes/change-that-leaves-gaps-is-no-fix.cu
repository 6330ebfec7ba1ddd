// never: help: write
__global__ void copy(const float *in, float *out) {
    int i = threadIdx.x + threadIdx.y * blockDim.x + threadIdx.z * blockDim.y; //~ cause
    out[blockIdx.x * 256 + i] = in[blockIdx.x * 256 + i];
}

int main() {
    static float host[4096];
    float *in, *out;
    cudaMalloc(&in, sizeof host);
    cudaMalloc(&out, sizeof host);
    cudaMemset(in, 0, sizeof host);
    copy<<<16, dim3(8, 8, 4)>>>(in, out);
    cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost); //~ uninitialized
    cudaFree(in);
    cudaFree(out);
}
