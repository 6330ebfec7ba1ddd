// says: reads `nearest` before it is set
__device__ int closest(const float *points, int n) {
    int nearest; //~ cause
    float least = points[0];
    for (int i = 1; i < n; i++)
        if (points[i] < least) least = points[i], nearest = i;
    return nearest; //~ uninitialized
}
__global__ void assign(int *out, const float *points, int n) { out[threadIdx.x] = closest(points, n); }
int main() {
    float *points;
    int *out;
    cudaMalloc(&points, 32), cudaMalloc(&out, 128);
    cudaMemset(points, 0, 32);
    assign<<<1, 32>>>(out, points, 8);
    cudaFree(points), cudaFree(out);
}
