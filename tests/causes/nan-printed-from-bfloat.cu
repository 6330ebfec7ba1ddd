// says: `sqrtf(-
// says: it is printed
#include <cstdio>
#include <cuda_bf16.h>
__global__ void deviation(__nv_bfloat16 *out, float mean_of_squares) {
    float mean = 1 + threadIdx.x;
    out[threadIdx.x] = __float2bfloat16(sqrtf(mean_of_squares - mean * mean)); //~ invalid-number cause
}
__global__ void show(const __nv_bfloat16 *in) { printf("%f\n", __bfloat162float(in[7])); }
int main() {
    __nv_bfloat16 *out;
    cudaMalloc(&out, 16);
    deviation<<<1, 8>>>(out, 50);
    show<<<1, 1>>>(out);
    cudaDeviceSynchronize();
    cudaFree(out);
}
