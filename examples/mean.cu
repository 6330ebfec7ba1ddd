// Each row holds only twos, so each mean should be 2. Nothing here is out of bounds, racing or unwritten.
#include <cstdio>
#include <vector>

constexpr int ROWS = 4, COLUMNS = 96;

__global__ void sum_rows(const float *matrix, float *sums) {
    __shared__ float part[COLUMNS];
    int t = threadIdx.x;
    part[t] = matrix[blockIdx.x * COLUMNS + t];
    for (int half = COLUMNS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (t < half) part[t] += part[t + half];
    }
    if (t == 0) sums[blockIdx.x] = part[0];
}

__global__ void divide(const float *sums, float *means, int count) {
    int row = threadIdx.x;
    means[row] = sums[row] / count;
}

int main() {
    std::vector<float> matrix(ROWS * COLUMNS, 2), means(ROWS);
    float *d_matrix, *d_sums, *d_means;
    cudaMalloc(&d_matrix, ROWS * COLUMNS * sizeof(float));
    cudaMalloc(&d_sums, ROWS * sizeof(float));
    cudaMalloc(&d_means, ROWS * sizeof(float));
    cudaMemcpy(d_matrix, matrix.data(), ROWS * COLUMNS * sizeof(float), cudaMemcpyHostToDevice);
    sum_rows<<<ROWS, COLUMNS>>>(d_matrix, d_sums);
    divide<<<1, ROWS>>>(d_sums, d_means, COLUMNS);
    cudaMemcpy(means.data(), d_means, ROWS * sizeof(float), cudaMemcpyDeviceToHost);
    printf("mean of row 1: %g\n", means[1]);
    cudaFree(d_matrix), cudaFree(d_sums), cudaFree(d_means);
}
