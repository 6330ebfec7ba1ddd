// NaNs, infinities and zero divisors that a correct program has.
#include <cmath>
#include <cstdio>
#include <cuda_fp16.h>

__global__ void mask(float *scores, const float *p, int valid) {
    int i = threadIdx.x;
    scores[i] = i < valid ? 0.1f * i : -INFINITY;
    scores[32 + i] = p[i] > 0 ? logf(p[i]) : -INFINITY;
    scores[64 + i] = scores[i] + powf(p[i], 1.5f);
}

__global__ void pass_on(float *out, const float *in) {
    int i = threadIdx.x;
    out[i] = logf(in[i]) + expf(in[i]) * powf(in[i], 2.5f) + (float)exp((double)in[i]);
}

__global__ void slopes(float *out) { out[threadIdx.x] = 1 / (threadIdx.x - 3.f); }
__global__ void clamp(float *out, const float *in) { out[threadIdx.x] = fminf(in[threadIdx.x], 2); }
__global__ void replace(float *values) {
    if (isinf(values[threadIdx.x])) values[threadIdx.x] = INFINITY;
}

__global__ void discard(float *out, int *flags, int zero) {
    float x = threadIdx.x - 5.f, ratio = sinf(x) / x;
    out[threadIdx.x] = isnan(ratio) ? 1 : ratio;
    out[32 + threadIdx.x] = 1 / (1 + expf(-100 * x));
    out[64 + threadIdx.x] = hrcp(__float2half(1) + hexp(__float2half(-20 * x)));
    int share = 100 / (int)(threadIdx.x + zero);
    flags[threadIdx.x] = (threadIdx.x > 0 ? share : 0) + ((__float_as_uint(ratio) >> 23 & 0xff) == 0xff);
}

void show(const char *name, const float *device, int count) {
    float host[96];
    cudaMemcpy(host, device, count * sizeof(float), cudaMemcpyDeviceToHost);
    int invalid = 0;
    double sum = 0;
    for (int i = 0; i < count; i++) std::isfinite(host[i]) ? (void)(sum += host[i]) : (void)invalid++;
    printf("%s: %d invalid, %.1f\n", name, invalid, sum);
}

int main() {
    float host[32], *in, *out, *between;
    int *flags, counts[32];
    cudaMalloc(&in, 128), cudaMalloc(&out, 384), cudaMallocManaged(&between, 128), cudaMalloc(&flags, 128);
    for (int i = 0; i < 32; i++) host[i] = i % 4 * 0.25f;
    cudaMemcpy(in, host, 128, cudaMemcpyHostToDevice);
    mask<<<1, 32>>>(out, in, 20);
    show("masks", out, 96);
    for (int i = 0; i < 32; i++) host[i] = i == 3 ? NAN : i == 9 ? INFINITY : 1;
    cudaMemcpy(in, host, 128, cudaMemcpyHostToDevice);
    pass_on<<<1, 32>>>(out, in);
    show("from the host", out, 32);
    slopes<<<1, 32>>>(between);
    clamp<<<1, 32>>>(out, between);
    show("clamped later", out, 32);
    slopes<<<1, 32>>>(out);
    replace<<<1, 32>>>(out);
    show("replaced", out, 32);
    slopes<<<1, 32>>>(out);
    cudaMemcpy(out, host, 128, cudaMemcpyHostToDevice);
    show("overwritten", out, 32);
    discard<<<1, 32>>>(out, flags, 0);
    show("discarded", out, 96);
    cudaMemcpy(counts, flags, 128, cudaMemcpyDeviceToHost);
    printf("%d %d %d\n", counts[0], counts[1], counts[5]);
    cudaFree(in), cudaFree(out), cudaFree(between), cudaFree(flags);
}
