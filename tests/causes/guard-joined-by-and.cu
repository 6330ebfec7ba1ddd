// says: write `||` for `&&`
__global__ void copy(const float *in, float *out, int rows, int cols) {
    int r = blockIdx.y * blockDim.y + threadIdx.y;
    int c = blockIdx.x * blockDim.x + threadIdx.x;
    if (r >= rows && c >= cols) return; //~ cause
    out[r * cols + c] = in[r * cols + c]; //~ out-of-bounds
}

int main() {
    static float host[1200];
    float *in, *out;
    cudaMalloc(&in, sizeof host);
    cudaMalloc(&out, sizeof host);
    cudaMemset(in, 0, sizeof host);
    copy<<<dim3(3, 2), dim3(16, 16)>>>(in, out, 30, 40);
    cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
    cudaFree(in);
    cudaFree(out);
}
