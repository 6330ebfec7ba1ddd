// says: group = 0
__global__ void expand(float *out, const float *kv, int group) {
    int head = blockIdx.x / group; //~ division-by-zero
    out[blockIdx.x * 32 + threadIdx.x] = kv[head * 32 + threadIdx.x];
}
int main() {
    int heads = 8, kv_heads = 4;
    float *kv, *out;
    cudaMalloc(&kv, kv_heads * 128), cudaMalloc(&out, heads * 128);
    cudaMemset(kv, 0, kv_heads * 128);
    int group = kv_heads / heads; //~ cause
    expand<<<heads, 32>>>(out, kv, group);
    cudaFree(kv), cudaFree(out);
}
