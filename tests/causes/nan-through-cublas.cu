// nvcc: -lcublas
// says: `0 / 0` is NaN
// says: passes through `cublasSgemm`
#include <cublas_v2.h>
__global__ void ratios(float *a, float count) { a[threadIdx.x] = threadIdx.x / (count * threadIdx.x); } //~ invalid-number cause
int main() {
    float *a, *c, host[16], one = 1, zero = 0;
    cudaMalloc(&a, 64), cudaMalloc(&c, 64);
    ratios<<<1, 16>>>(a, 2);
    cublasHandle_t handle;
    cublasCreate(&handle);
    cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 4, 4, 4, &one, a, 4, a, 4, &zero, c, 4);
    cudaMemcpy(host, c, 64, cudaMemcpyDeviceToHost);
    cublasDestroy(handle);
    cudaFree(a), cudaFree(c);
}
