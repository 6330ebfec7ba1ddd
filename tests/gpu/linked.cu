// With linked-callee.cu and -rdc. An argument makes the last thread write past the end.
#include <cstdio>

extern __device__ int calls;
__device__ void put(int *to, int index, int value);

__global__ void fill(int *to, int shift) {
    put(to, threadIdx.x + shift, threadIdx.x);
    if (threadIdx.x == 0) printf("first\n");
}

int main(int count, char **) {
    int *to, made;
    cudaMalloc(&to, 64 * sizeof(int));
    fill<<<1, 64>>>(to, count - 1);
    cudaMemcpyFromSymbol(&made, calls, sizeof made);
    printf("%d calls\n", made);
    cudaFree(to);
}
