__global__ void running_max(const int *in, int *out, int rows, int width) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    int best = 0;
    for (int column = 0; column < width + 1; column++) //~ cause
        best = max(best, in[row * width + column]); //~ out-of-bounds
    out[row] = best;
}

int main() {
    int rows = 50, width = 12, *in, *out;
    cudaMalloc(&in, rows * width * sizeof(int));
    cudaMalloc(&out, rows * sizeof(int));
    cudaMemset(in, 0, rows * width * sizeof(int));
    running_max<<<2, 32>>>(in, out, rows, width);
    cudaFree(in);
    cudaFree(out);
}
