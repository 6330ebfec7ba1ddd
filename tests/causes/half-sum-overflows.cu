// says: overflows half precision
// says: then gives 0
#include <cuda_fp16.h>
__global__ void sum_squares(float *out, int n) {
    __half sum = 0.f, v = 20.f + threadIdx.x;
    for (int i = 0; i < n; i++) sum += v * v; //~ invalid-number cause
    out[threadIdx.x] = rsqrtf(__half2float(sum) / n);
}
int main() {
    float *out;
    cudaMalloc(&out, 128);
    sum_squares<<<1, 32>>>(out, 768);
    cudaFree(out);
}
