// says: y0 + threadIdx.y < height
#include <cstdio>
template <int STEP> __global__ void col_sum(float* out, const float* m, int height, int width) {
    float s = 0;
    for (int y0 = 0; y0 < height; y0 += STEP) {
        s += m[threadIdx.y * width + threadIdx.x]; //~ out-of-bounds cause
        m += STEP * width;
    }
    atomicAdd(out + threadIdx.x, s);
}
int main() {
    int height = 50, width = 64; float *m, *out;
    cudaMalloc(&m, height * width * sizeof(float)); cudaMalloc(&out, 128);
    cudaMemset(m, 0, height * width * sizeof(float)); cudaMemset(out, 0, 128);
    col_sum<32><<<1, dim3(32, 32)>>>(out, m, height, width);
    cudaDeviceSynchronize(); cudaFree(m); cudaFree(out);
}
