// says: start `half` at `blockDim.x / 2`
__global__ void total(int *out) {
    __shared__ int sums[256];
    int t = threadIdx.x;
    sums[t] = t;
    __syncthreads();
    for (int half = blockDim.x; half > 0; half /= 2) { //~ cause
        if (t < half) sums[t] += sums[t + half]; //~ out-of-bounds
        __syncthreads();
    }
    if (t == 0) *out = sums[0];
}

int main() {
    int *out;
    cudaMalloc(&out, sizeof(int));
    total<<<1, 256>>>(out);
    cudaFree(out);
}
