// says: to a `char *`
__global__ void copy(const float *in, float *out, size_t pitch) {
    float *row = out + blockIdx.x * pitch; //~ cause
    row[threadIdx.x] = in[threadIdx.x]; //~ out-of-bounds
}

int main() {
    static float host[1024];
    float *in, *out;
    cudaMalloc(&in, sizeof host);
    cudaMalloc(&out, sizeof host);
    cudaMemset(in, 0, sizeof host);
    copy<<<16, 64>>>(in, out, 64 * sizeof(float));
    cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
    cudaFree(in);
    cudaFree(out);
}
