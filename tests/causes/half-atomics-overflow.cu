// says: overflows half precision
#include <cuda_fp16.h>
__global__ void total(__half *sum) { atomicAdd(sum, __float2half(100)); } //~ invalid-number cause
int main() {
    __half *sum, host;
    cudaMalloc(&sum, 2);
    cudaMemset(sum, 0, 2);
    total<<<64, 32>>>(sum);
    cudaMemcpy(&host, sum, 2, cudaMemcpyDeviceToHost);
    cudaFree(sum);
}
