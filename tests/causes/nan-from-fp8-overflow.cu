// says: too large for fp8
#include <cuda_fp8.h>
__global__ void quantize(__nv_fp8_storage_t *out, float scale) {
    out[threadIdx.x] = __nv_cvt_float_to_fp8(scale * threadIdx.x, __NV_NOSAT, __NV_E4M3); //~ invalid-number cause
}
int main() {
    __nv_fp8_storage_t *out, host[32];
    cudaMalloc(&out, 32);
    quantize<<<1, 32>>>(out, 20);
    cudaMemcpy(host, out, 32, cudaMemcpyDeviceToHost);
    cudaFree(out);
}
