// Prints the seconds that each of several 1024 x 1024 products takes, after one that is not timed.
#include <chrono>
#include <cstdio>
#include <cublas_v2.h>
#include <vector>

int main() {
    const int n = 1024;
    const size_t bytes = n * n * sizeof(float);
    std::vector<float> host(n * n, 0.5f);
    float *a, *b, *c, one = 1, zero = 0;
    for (float **matrix : {&a, &b, &c}) {
        cudaMalloc(matrix, bytes);
        cudaMemcpy(*matrix, host.data(), bytes, cudaMemcpyHostToDevice);
    }
    cublasHandle_t handle;
    cublasCreate(&handle);
    for (int run = 0; run <= 20; run++) {
        auto start = std::chrono::steady_clock::now();
        cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, a, n, b, n, &zero, c, n);
        cudaDeviceSynchronize();
        if (run) printf("%f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    cudaMemcpy(host.data(), c, bytes, cudaMemcpyDeviceToHost);
    cublasDestroy(handle);
    for (float *matrix : {a, b, c}) cudaFree(matrix);
    return host != std::vector<float>(n * n, n / 4);
}
