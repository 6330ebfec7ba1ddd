// says: before the start of its row of `weights`
__constant__ float weights[3][3];
__global__ void blur(float *out) {
    float sum = 0;
    for (int dx = -1; dx <= 1; dx++) sum += weights[1][dx]; //~ out-of-bounds
    out[threadIdx.x] = sum;
}
int main() {
    float *out;
    cudaMalloc(&out, 128);
    blur<<<1, 32>>>(out);
    cudaFree(out);
}
