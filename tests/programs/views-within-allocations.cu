// Flat views, flexible arrays, halos, windows and work in place: all cross inner bounds on purpose.
#include <cstdio>

struct Packet { int length, payload[1]; };
struct Matrix { float m[4][4]; };

__device__ float total(const float *from, const float *to) {
    float sum = 0;
    while (from < to) sum += *from++;
    return sum;
}

__global__ void flat(float *out, Packet *packet, Matrix *matrix) {
    __shared__ float tile[8][8];
    int i = threadIdx.x;
    float *all = &tile[0][0];
    all[i] = i;
    __syncthreads();
    out[i] = ((float *)tile)[63 - i];
    out[i] += (&tile[0][0])[i] + *(tile[0] + i);
    out[i] += total(&tile[i / 8][0], &tile[i / 8][8]);
    packet->payload[i] = i;
    if (i < 16) reinterpret_cast<float *>(matrix->m)[i] = i;
    float first;
    if (i % 32 == 0) first = out[i];
    out[i] += __shfl_sync(~0u, first, 0);
}

__global__ void carved(float *out, int n) {
    extern __shared__ float memory[];
    float *left = memory, *right = left + n, *inner = memory + 1;
    int i = threadIdx.x;
    for (int round = 0; round < 2; round++) {
        for (int k = i; k < 2 * n; k += blockDim.x) memory[k] = 0;
        __syncthreads();
        left[i] += i, right[i] += 2 * i;
        __syncthreads();
        out[i] = memory[i] + memory[i + n] + inner[i];
        __syncthreads();
    }
}

__global__ void set(float *values, int n, float value) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] = value + i;
}
__global__ void twice(float *values, int n) {
    if (threadIdx.x < n) values[threadIdx.x] *= 2;
}
__global__ void smooth(float *out, const float *in, int n) {
    int i = threadIdx.x;
    if (i < n) out[i] = in[i - 1] + in[i] + in[i + 1];
}
__global__ void every_third(float *column, int rows, float value) {
    if (threadIdx.x < rows) column[3 * threadIdx.x] = value;
}

void show(const char *name, const float *device, int count) {
    float host[256], sum = 0;
    cudaMemcpy(host, device, count * sizeof(float), cudaMemcpyDeviceToHost);
    for (int i = 0; i < count; i++) sum += host[i];
    printf("%s: %.0f\n", name, sum);
}

int main() {
    float *out, *grid, first;
    Packet *packet;
    Matrix *matrix;
    cudaMalloc(&out, 1024), cudaMalloc(&grid, 1024), cudaMalloc(&packet, 4 * 65), cudaMalloc(&matrix, sizeof(Matrix));
    flat<<<1, 64>>>(out, packet, matrix);
    show("flat", out, 64);
    carved<<<1, 64, 512>>>(out, 64);
    show("carved", out, 64);

    cudaMemset(grid, 0, 1024);
    float *top = grid + 1, *bottom = top + 100;
    set<<<1, 128>>>(top, 100, 1), set<<<1, 128>>>(bottom, 100, 2);
    smooth<<<1, 128>>>(out, top, 100);
    cudaDeviceSynchronize();
    smooth<<<1, 128>>>(out + 100, bottom, 100);
    show("halves", out, 200);

    float *window = top + 60;
    twice<<<1, 128>>>(window, 100), twice<<<1, 128>>>(top, 100);
    show("windows", window, 100);
    set<<<1, 256>>>(grid, 256, 3);
    show("whole", bottom, 100);

    float *q = out, *k = out + 1, *v = out + 2;
    every_third<<<1, 64>>>(v, 50, 1), every_third<<<1, 64>>>(k, 50, 2), every_third<<<1, 64>>>(q, 50, 3);
    show("columns", k, 149);

    float *four;
    cudaMalloc(&four, 16);
    set<<<1, 4>>>(four, 4, 5);
    cudaMemcpy(&first, four, 4, cudaMemcpyDeviceToHost);
    show("a quarter", grid, 64);
    printf("%.0f\n", first);
    cudaFree(out), cudaFree(grid), cudaFree(packet), cudaFree(matrix), cudaFree(four);
}
