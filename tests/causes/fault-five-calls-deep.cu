// says: "line":10
#include <cstdio>
__device__ void move_one(float* d, const float* s, int i) { d[i] = s[i]; } //~ out-of-bounds
__device__ void move_if(float* d, const float* s, int i) { move_one(d, s, i); }
__device__ void move_atom(float* d, const float* s, int i) { move_if(d, s, i); }
__device__ void move_policy(float* d, const float* s, int i) { move_atom(d, s, i); }
__device__ void move(float* d, const float* s) { move_policy(d, s, threadIdx.x); }
__global__ void k(float* out1, float* out2, const float* in) {
    if (threadIdx.x < 24) move(out1, in);
    move(out2, in);
}
int main() {
    float *in, *a, *b; cudaMalloc(&in, 24 * 4); cudaMalloc(&a, 32 * 4); cudaMalloc(&b, 32 * 4); cudaMemset(in, 0, 24 * 4);
    k<<<1, 32>>>(a, b, in);
    cudaDeviceSynchronize(); cudaFree(in); cudaFree(a); cudaFree(b);
}
