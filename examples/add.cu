// Adds two vectors of 1,000 numbers, with one mistake.
#include <cstdio>
#include <vector>

__global__ void add(const float *a, const float *b, float *sum, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i <= n) sum[i] = a[i] + b[i];
}

int main() {
    const int n = 1000;
    std::vector<float> ones(n, 1), sum(n);
    float *d_ones, *d_sum;
    cudaMalloc(&d_ones, n * sizeof(float));
    cudaMalloc(&d_sum, n * sizeof(float));
    cudaMemcpy(d_ones, ones.data(), n * sizeof(float), cudaMemcpyHostToDevice);
    add<<<(n + 255) / 256, 256>>>(d_ones, d_ones, d_sum, n);
    cudaMemcpy(sum.data(), d_sum, n * sizeof(float), cudaMemcpyDeviceToHost);
    printf("the last sum is %g\n", sum[n - 1]);
    cudaFree(d_ones);
    cudaFree(d_sum);
}
