// says: `logf(0)` is -inf
// says: and `weigh` at
// says: `0 * -inf` then gives NaN
__global__ void surprise(float *out, const float *p) { out[threadIdx.x] = logf(p[threadIdx.x]); } //~ invalid-number cause
__global__ void reverse(float *out, const float *in) { out[31 - threadIdx.x] = in[threadIdx.x]; }
__global__ void weigh(float *total, const float *logs, const float *p) {
    __shared__ float terms[32];
    terms[threadIdx.x] = p[31 - threadIdx.x] * logs[threadIdx.x];
    __syncthreads();
    atomicAdd(total, terms[threadIdx.x ^ 1]);
}
int main() {
    float host[32] = {}, *p, *logs, *copy, *total, entropy;
    for (int i = 1; i < 32; i++) host[i] = 1.f / 31;
    cudaMalloc(&p, 128), cudaMalloc(&logs, 128), cudaMalloc(&copy, 128), cudaMalloc(&total, 4);
    cudaMemcpy(p, host, 128, cudaMemcpyHostToDevice);
    cudaMemset(total, 0, 4);
    surprise<<<1, 32>>>(logs, p);
    reverse<<<1, 32>>>(copy, logs);
    cudaMemcpy(logs, copy, 128, cudaMemcpyDeviceToDevice);
    weigh<<<1, 32>>>(total, logs, p);
    cudaMemcpy(&entropy, total, 4, cudaMemcpyDeviceToHost);
    cudaFree(p), cudaFree(logs), cudaFree(copy), cudaFree(total);
}
