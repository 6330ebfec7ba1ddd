#include <cstdio>
#include <cuda_fp16.h>
#include <vector>

struct NormConfig {
    int pairs;
    float epsilon;
};

__device__ float warp_total(float v) {
    for (int d = 16; d > 0; d /= 2) v += __shfl_xor_sync(~0u, v, d);
    return v;
}

__global__ void layer_norm(__half2 *rows, NormConfig config) {
    __half2 *mine = rows + blockIdx.x * config.pairs + threadIdx.x;
    float2 x = __half22float2(*mine);
    const float mean = warp_total(x.x + x.y) / (2 * config.pairs);
    x.x -= mean, x.y -= mean;
    float variance = warp_total(x.x * x.x + x.y * x.y) / (2 * config.pairs);
    variance += config.epsilon;
    const __half2 spread = __float2half2_rn(variance); //~ cause
    *mine = __float22half2_rn(x) * h2rsqrt(spread); //~ invalid-number
}

int main() {
    const int tokens = 8, real_tokens = 6, hidden = 64;
    std::vector<__half> host(tokens * hidden);
    for (int t = 0; t < tokens; t++)
        for (int h = 0; h < hidden; h++) host[t * hidden + h] = __float2half(t < real_tokens ? (t + h) % 5 : 0);
    const size_t bytes = host.size() * sizeof(__half);
    __half2 *d_rows;
    cudaMalloc(&d_rows, bytes);
    cudaMemcpy(d_rows, host.data(), bytes, cudaMemcpyHostToDevice);
    layer_norm<<<tokens, hidden / 2>>>(d_rows, NormConfig{hidden / 2, 1e-12f});
    cudaError_t status = cudaMemcpy(host.data(), d_rows, bytes, cudaMemcpyDeviceToHost);
    double energy = 0;
    for (__half v : host) energy += __half2float(v) * __half2float(v);
    printf("%.0f\nstatus: %s\n", energy, cudaGetErrorName(status));
    cudaFree(d_rows);
}
