#include <cmath>
#include <cstdio>
#include <vector>

template <typename Op>
__device__ float across_warp(float v, Op op) {
    for (int d = 16; d > 0; d /= 2) v = op(v, __shfl_xor_sync(~0u, v, d));
    return v;
}

__global__ void add_position_bias(float *scores, int cols) {
    const float slope = exp2f(-1.f - blockIdx.x);
    for (int c = threadIdx.x; c < cols; c += blockDim.x) scores[blockIdx.x * cols + c] += slope * c;
}

__global__ void softmax(const float *scores, float *probs, int cols) {
    scores += blockIdx.x * cols;
    probs += blockIdx.x * cols;
    float sum = 0;
    for (int c = threadIdx.x; c < cols; c += 32) {
        const float e = expf(scores[c]); //~ invalid-number cause
        probs[c] = e;
        sum += e;
    }
    sum = across_warp(sum, [](float a, float b) { return a + b; });
    for (int c = threadIdx.x; c < cols; c += 32) probs[c] /= sum;
}

int main() {
    const int heads = 4, cols = 256, n = heads * cols;
    std::vector<float> host(n);
    for (int i = 0; i < n; i++) host[i] = i % 7 * 0.25f;
    float *d_scores, *d_probs;
    cudaMalloc(&d_scores, n * sizeof(float));
    cudaMalloc(&d_probs, n * sizeof(float));
    cudaMemcpy(d_scores, host.data(), n * sizeof(float), cudaMemcpyHostToDevice);
    add_position_bias<<<heads, 64>>>(d_scores, cols);
    softmax<<<heads, 32>>>(d_scores, d_probs, cols);
    cudaError_t status = cudaMemcpy(host.data(), d_probs, n * sizeof(float), cudaMemcpyDeviceToHost);
    double total = 0;
    for (float p : host) total += p;
    printf("%.3f\nstatus: %s\n", total, cudaGetErrorName(status));
    cudaFree(d_scores);
    cudaFree(d_probs);
}
