// says: past the end of `scores` and into `stats`
// says: the overwritten data is read here
__global__ void row_max(float *stats) { stats[threadIdx.x] = 7; }
__global__ void scale(float *scores, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x; //~ cause
    scores[i] = i < n ? 0.125f : 0.f; //~ out-of-bounds
}
int main() {
    const int rows = 40, n = 1000;
    float *workspace, host[rows];
    cudaMalloc(&workspace, (n + rows) * sizeof(float));
    float *scores = workspace, *stats = workspace + n;
    row_max<<<1, rows>>>(stats);
    scale<<<(n + 255) / 256, 256>>>(scores, n);
    cudaMemcpy(host, stats, sizeof host, cudaMemcpyDeviceToHost);
    cudaFree(workspace);
}
