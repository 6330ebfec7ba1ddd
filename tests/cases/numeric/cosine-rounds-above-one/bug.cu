#include <cmath>
#include <cstdio>
#include <vector>

// NaN marks a missing reading, and minus infinity seeds the maximum; neither is a mistake.
__global__ void bearings(float *angles, float *widest, const float2 *a, const float2 *b, int n) {
    float top = -INFINITY;
    for (int i = threadIdx.x; i < n; i += 32) {
        float lengths = hypotf(a[i].x, a[i].y) * hypotf(b[i].x, b[i].y);
        float cosine = (a[i].x * b[i].x + a[i].y * b[i].y) / lengths;
        if (isnan(a[i].x)) {
            angles[i] = NAN;
            continue;
        }
        angles[i] = lengths > 0 ? acosf(cosine) : 0; //~ invalid-number cause
        top = fmaxf(top, angles[i]);
    }
    for (int step = 16; step; step /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, step));
    if (threadIdx.x == 0) *widest = top;
}

int main() {
    const int n = 500;
    std::vector<float2> a(n), b(n);
    for (int i = 0; i < n; i++) {
        a[i] = {i % 50 == 7 ? NAN : 0.1f * (i % 23), 0.3f * (i % 11)};
        b[i] = i % 2 ? float2{3 * a[i].x, 3 * a[i].y} : float2{1, 0};
    }
    float2 *d_a, *d_b;
    float *d_angles, *d_widest;
    cudaMalloc(&d_a, n * sizeof(float2));
    cudaMalloc(&d_b, n * sizeof(float2));
    cudaMalloc(&d_angles, n * sizeof(float));
    cudaMalloc(&d_widest, sizeof(float));
    cudaMemcpy(d_a, a.data(), n * sizeof(float2), cudaMemcpyHostToDevice);
    cudaMemcpy(d_b, b.data(), n * sizeof(float2), cudaMemcpyHostToDevice);
    bearings<<<1, 32>>>(d_angles, d_widest, d_a, d_b, n);
    std::vector<float> angles(n);
    float widest;
    cudaMemcpy(&widest, d_widest, sizeof(float), cudaMemcpyDeviceToHost);
    cudaError_t status = cudaMemcpy(angles.data(), d_angles, n * sizeof(float), cudaMemcpyDeviceToHost);
    int missing = 0;
    for (float angle : angles) missing += std::isnan(angle);
    printf("missing: %d widest: %.3f\nstatus: %s\n", missing, widest, cudaGetErrorName(status));
    for (void *buffer : {(void *)d_a, (void *)d_b, (void *)d_angles, (void *)d_widest}) cudaFree(buffer);
}
