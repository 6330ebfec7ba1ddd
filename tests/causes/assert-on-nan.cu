// says: p = NaN
// says: e = inf
#include <cassert>
__global__ void prob(float* out) {
    float x = threadIdx.x == 5 ? 100.f : 1.f;
    float e = expf(x);
    float sum = e + 1.f;
    float p = e / sum;
    assert(p <= 1.f); //~ assert
    out[threadIdx.x] = p;
}
int main() { float* d; cudaMalloc(&d, 128); prob<<<1, 32>>>(d); cudaDeviceSynchronize(); cudaFree(d); }
