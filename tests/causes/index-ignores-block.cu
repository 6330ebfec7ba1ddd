// says: blockIdx.x * blockDim.x + threadIdx.x
// never: cudaMemset
#include <cstdio>
__global__ void square(float* out, int n) {
    int i = threadIdx.x; //~ cause
    if (i < n) out[i] = i * i;
}
int main() {
    const int n = 1000; float h[n], *d; cudaMalloc(&d, sizeof h);
    square<<<4, 256>>>(d, n);
    cudaMemcpy(h, d, sizeof h, cudaMemcpyDeviceToHost); //~ uninitialized
    printf("%g\n", h[999]); cudaFree(d);
}
