// says: `n / 4` of `float4`
__global__ void copy(const float *in, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) //~ cause
        ((float4 *)out)[i] = ((const float4 *)in)[i]; //~ out-of-bounds
}

int main() {
    static float host[1024];
    float *in, *out;
    cudaMalloc(&in, sizeof host);
    cudaMalloc(&out, sizeof host);
    cudaMemset(in, 0, sizeof host);
    copy<<<4, 256>>>(in, out, 1024);
    cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
    cudaFree(in);
    cudaFree(out);
}
