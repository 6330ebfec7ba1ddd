// says: with `(w / 2)` (30) for `w`
// never: disagree
#include <cstdio>
#include <vector>
__global__ void pool(const float *image, float *small, int w, int h) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= w / 2 || y >= h / 2) return;
    float best = image[2 * y * w + 2 * x];
    for (int dy = 0; dy < 2; dy++)
        for (int dx = 0; dx < 2; dx++) best = fmaxf(best, image[(2 * y + dy) * w + 2 * x + dx]);
    small[y * w + x] = best;  //~ out-of-bounds cause
}
int main() {
    int w = 60, h = 44;
    std::vector<float> in(w * h), out(w / 2 * (h / 2));
    for (int i = 0; i < w * h; i++) in[i] = i % 97;
    float *image, *small;
    cudaMalloc(&image, in.size() * 4);
    cudaMalloc(&small, out.size() * 4);
    cudaMemcpy(image, in.data(), in.size() * 4, cudaMemcpyHostToDevice);
    pool<<<dim3(2, 2), dim3(16, 16)>>>(image, small, w, h);
    cudaMemcpy(out.data(), small, out.size() * 4, cudaMemcpyDeviceToHost);
    double s = 0; for (float v : out) s += v;
    printf("%.0f\n", s);
    cudaFree(image); cudaFree(small);
}
