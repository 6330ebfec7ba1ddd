// says: past the end of its row of `bins`
// never: race
__global__ void tally(int *out, const unsigned char *values) {
    __shared__ int bins[4][10];
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    if (lane < 10) bins[warp][lane] = 0;
    __syncwarp();
    int bin = values[threadIdx.x] / 10; //~ cause
    atomicAdd(&bins[warp][bin], 1); //~ out-of-bounds
    __syncwarp();
    if (lane < 10) out[warp * 10 + lane] = bins[warp][lane];
}
int main() {
    unsigned char host[128] = {3, 100, 57}, *values;
    int *out;
    cudaMalloc(&out, 160), cudaMalloc(&values, 128);
    cudaMemcpy(values, host, 128, cudaMemcpyHostToDevice);
    tally<<<1, 128>>>(out, values);
    cudaFree(out), cudaFree(values);
}
