// says: ld = 130 is no multiple of 4
#include <cstdio>
__global__ void first4(float4* out, const float* m, int ld) {
    int row = threadIdx.x;
    int at = row * ld; //~ cause
    out[row] = *reinterpret_cast<const float4*>(&m[at]); //~ misaligned
}
int main() {
    float* m; float4* out; cudaMalloc(&m, 32 * 130 * 4); cudaMalloc(&out, 32 * 16); cudaMemset(m, 0, 32 * 130 * 4);
    first4<<<1, 32>>>(out, m, 130);
    cudaDeviceSynchronize(); cudaFree(m); cudaFree(out);
}
