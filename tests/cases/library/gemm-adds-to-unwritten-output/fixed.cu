// nvcc: -lcublas
#include <cstdio>
#include <cublas_v2.h>
#include <vector>

__global__ void addBias(float *y, const float *bias, int rows, int cols) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < rows * cols) y[i] = fmaxf(y[i] + bias[i % cols], 0);
}

float *upload(int count, int step) {
    std::vector<float> values(count);
    for (int i = 0; i < count; i++) values[i] = i * step % 9 - 4;
    float *copy;
    cudaMalloc(&copy, count * sizeof(float));
    cudaMemcpy(copy, values.data(), count * sizeof(float), cudaMemcpyHostToDevice);
    return copy;
}

int main() {
    const int rows = 40, inner = 24, cols = 56;
    float *x = upload(rows * inner, 5), *weights = upload(cols * inner, 7), *bias = upload(cols, 2), *y;
    cudaMalloc(&y, rows * cols * sizeof(float));
    cudaDeviceSynchronize();
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cublasHandle_t blas;
    cublasCreate(&blas);
    cublasSetStream(blas, stream);
    const float alpha = 1, beta = 0;
    cublasSgemm(blas, CUBLAS_OP_T, CUBLAS_OP_N, cols, rows, inner, &alpha, weights, inner, x, inner, &beta, y, cols);
    addBias<<<(rows * cols + 127) / 128, 128, 0, stream>>>(y, bias, rows, cols);
    std::vector<float> out(rows * cols);
    cudaMemcpyAsync(out.data(), y, rows * cols * sizeof(float), cudaMemcpyDeviceToHost, stream);
    cudaError_t status = cudaStreamSynchronize(stream);
    double digest = 0;
    for (int i = 0; i < rows * cols; i++) digest += out[i] * (i % 7);
    printf("digest: %.0f\nstatus: %s\n", digest, cudaGetErrorName(status));
    cublasDestroy(blas);
    cudaStreamDestroy(stream);
    for (float *buffer : {x, weights, bias, y}) cudaFree(buffer);
}
