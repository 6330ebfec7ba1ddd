// says: past the end of `hidden` and into `bias`
__global__ void fill(float *values, int n, float value) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) values[i] = value;
}
__global__ void project(float *hidden, int rows, int columns) {
    for (int c = threadIdx.x; c < columns; c += blockDim.x) hidden[blockIdx.x * columns + c] = c; //~ out-of-bounds
}
__global__ void add(float *out, const float *hidden, const float *bias) { out[threadIdx.x] = hidden[threadIdx.x] + bias[threadIdx.x]; }
int main() {
    const int rows = 8, columns = 48, width = 44;
    char *arena;
    cudaMalloc(&arena, 4096);
    float *out = (float *)arena;
    float *hidden = out + 64;
    float *bias = hidden + rows * width; //~ cause
    fill<<<1, 32>>>(bias, columns, 1);
    project<<<rows, 32>>>(hidden, rows, columns);
    add<<<1, columns>>>(out, hidden, bias);
    cudaFree(arena);
}
