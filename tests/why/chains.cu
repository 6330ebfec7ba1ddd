// A correct program whose buffers are each written in another way.
#include <cstdio>

struct Point { float x, y; int tag; };
__device__ int launches = 7;

__global__ void ramp(float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = i * 0.5f;
}

__global__ void mirror(const float *in, float *out) {
    __shared__ float tile[64];
    int t = threadIdx.x, base = blockIdx.x * 64;
    tile[t] = in[base + t];
    __syncthreads();
    out[base + t] = tile[63 - t];
}

__global__ void rotate(const float *in, float *out) {
    float own = in[threadIdx.x] * 4;
    out[threadIdx.x] = __shfl_sync(~0u, own, (threadIdx.x + 3) % 32) + 1;
}

__global__ void total(const float *in, float *sum) {
    float part = in[blockIdx.x * 32 + threadIdx.x];
    for (int offset = 16; offset > 0; offset /= 2) part += __shfl_down_sync(~0u, part, offset);
    if (threadIdx.x == 0) atomicAdd(sum, part);
}

__global__ void dot(const float *a, const float *b, float *out, int n) {
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[k] * b[k];
    *out = sum;
}

__device__ float square(float value) {
    float result = value * value;
    return result;
}

__global__ void place(const float *in, Point *points, float scale) {
    int i = threadIdx.x;
    Point p = {in[i], 0, i};
    p.y = square(p.x) * scale;
    points[i] = p;
}

int main() {
    float *d_ramp, *d_mirror, *d_rotated, *d_total, *d_dot, *d_copy, *d_short;
    Point *d_points;
    cudaMalloc(&d_ramp, 128 * sizeof(float));
    cudaMalloc(&d_mirror, 128 * sizeof(float));
    cudaMalloc(&d_rotated, 32 * sizeof(float));
    cudaMalloc(&d_total, sizeof(float));
    cudaMalloc(&d_dot, sizeof(float));
    cudaMalloc(&d_copy, 16 * sizeof(float));
    cudaMalloc(&d_short, 100 * sizeof(float));
    cudaMalloc(&d_points, 8 * sizeof(Point));
    cudaMemset(d_total, 0, sizeof(float));
    ramp<<<4, 32>>>(d_ramp, 128);
    mirror<<<2, 64>>>(d_ramp, d_mirror);
    rotate<<<1, 32>>>(d_ramp, d_rotated);
    total<<<4, 32>>>(d_ramp, d_total);
    dot<<<1, 1>>>(d_ramp, d_mirror, d_dot, 10);
    place<<<1, 8>>>(d_ramp, d_points, 3);
    ramp<<<100 / 32, 32>>>(d_short, 100);
    cudaMemcpy(d_copy, d_ramp + 16, 16 * sizeof(float), cudaMemcpyDeviceToDevice);
    float sum;
    cudaMemcpy(&sum, d_total, sizeof sum, cudaMemcpyDeviceToHost);
    printf("total %g\n", sum);
    cudaFree(d_ramp), cudaFree(d_mirror), cudaFree(d_rotated), cudaFree(d_total);
    cudaFree(d_dot), cudaFree(d_copy), cudaFree(d_short), cudaFree(d_points);
}
