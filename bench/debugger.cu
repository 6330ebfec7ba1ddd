// One launch of 2^20 threads, for `bench/debugger`. The argument picks the kernel, and a comment marks its breakpoint.
#include <cstring>
#include <vector>

constexpr int N = 1 << 20, THREADS = 256;

__global__ void saxpy(const float *x, float *y, float a) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float product = a * x[i];
    float sum = product + y[i];
    y[i] = sum; // saxpy
}

__global__ void reduce(const float *x, float *y) {
    __shared__ float part[THREADS];
    int t = threadIdx.x, i = blockIdx.x * THREADS + t;
    part[t] = x[i];
    for (int half = THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (t < half) part[t] += part[t + half];
    }
    if (t == 0) y[blockIdx.x] = part[0]; // reduce
}

__global__ void polynomial(const float *x, float *y, int degree) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float at = x[i], value = 0;
    for (int k = 0; k <= degree; k++)
        value = value * at + k;
    y[i] = value; // polynomial
}

int main(int, char **words) {
    std::vector<float> host(N);
    for (int i = 0; i < N; i++) host[i] = i % 100 / 100.f;
    float *x, *y;
    cudaMalloc(&x, N * sizeof(float)), cudaMalloc(&y, N * sizeof(float));
    cudaMemcpy(x, host.data(), N * sizeof(float), cudaMemcpyHostToDevice);
    cudaMemcpy(y, host.data(), N * sizeof(float), cudaMemcpyHostToDevice);
    if (!strcmp(words[1], "saxpy")) saxpy<<<N / THREADS, THREADS>>>(x, y, 2);
    if (!strcmp(words[1], "reduce")) reduce<<<N / THREADS, THREADS>>>(x, y);
    if (!strcmp(words[1], "polynomial")) polynomial<<<N / THREADS, THREADS>>>(x, y, 16);
    cudaMemcpy(host.data(), y, N * sizeof(float), cudaMemcpyDeviceToHost);
    cudaFree(x), cudaFree(y);
}
