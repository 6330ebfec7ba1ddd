// says: past the end of `starts` and into `weights`
__global__ void lengths(int *out, const int *starts, int n) {
    if (threadIdx.x < n) out[threadIdx.x] = starts[threadIdx.x + 1] - starts[threadIdx.x]; //~ out-of-bounds cause
}
int main() {
    const int n = 20;
    int host[n] = {}, *pool, *out;
    cudaMalloc(&pool, 2 * sizeof host), cudaMalloc(&out, sizeof host);
    int *starts = pool, *weights = pool + n;
    cudaMemcpy(starts, host, sizeof host, cudaMemcpyHostToDevice);
    cudaMemcpy(weights, host, sizeof host, cudaMemcpyHostToDevice);
    lengths<<<1, 32>>>(out, starts, n);
    cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
    cudaFree(pool), cudaFree(out);
}
