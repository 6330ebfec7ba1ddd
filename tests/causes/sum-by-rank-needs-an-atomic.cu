// says: atomicAdd(&y[0], x[i])
#include <cooperative_groups.h>

__global__ void total(const float *x, float *y) {
    int i = cooperative_groups::this_grid().thread_rank();
    y[0] += x[i]; //~ data-race cause
}

int main() {
    float *x, *y;
    cudaMalloc(&x, 1024 * sizeof(float));
    cudaMalloc(&y, 1024 * sizeof(float));
    cudaMemset(x, 0x3f, 1024 * sizeof(float));
    cudaMemset(y, 0, 1024 * sizeof(float));
    total<<<4, 256>>>(x, y);
    cudaFree(x);
    cudaFree(y);
}
