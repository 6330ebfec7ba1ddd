// says: tile * 32 + r < rows
#include <cstdio>
__global__ void fill(float* m, int rows, int cols) {
    int tile = blockIdx.x;
    int r = threadIdx.x / 8;
    int c = threadIdx.x % 8;
    m += tile * 32 * cols;
    m[r * cols + c] = 1.f; //~ out-of-bounds cause
}
int main() {
    int rows = 100, cols = 8; float* m;
    cudaMalloc(&m, rows * cols * sizeof(float));
    fill<<<(rows + 31) / 32, 256>>>(m, rows, cols);
    cudaDeviceSynchronize(); cudaFree(m);
}
