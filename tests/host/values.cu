// Values that nothing has written, in every kind of memory, and the host's own overruns.
#include "scenario.h"

struct Tagged { char tag; double value; };

__global__ void tag(Tagged *to) { to[threadIdx.x].tag = 1, to[threadIdx.x].value = 2; }
__global__ void every_other(int *to) { to[2 * threadIdx.x] = 1; }
__global__ void grid(int *to, int width) { to[blockIdx.x * width + threadIdx.x] = 1; }

__global__ void find(int *to, const int *from);
SCENARIO(comparison_with_a_rare_value) {
    Buffer data, found;
    find<<<1, 1>>>(found, data);
}
__global__ void find(int *to, const int *from) {
    if (*from + 1 == 777) *to = 1; //~ uninitialized
}

__global__ void scale(float *to, float factor);
SCENARIO(float_times_zero) {
    Buffer data;
    scale<<<1, 1>>>((float *)data.at, 0);
}
__global__ void scale(float *to, float factor) {
    if (*to * factor == 0) to[1] = 1; //~ uninitialized
}

__global__ void test(int *to);
SCENARIO(managed_memory_that_the_host_half_set) {
    int *data;
    cudaMallocManaged(&data, BYTES);
    for (int i = 0; i < N / 2; i++) data[i] = 0;
    test<<<1, N>>>(data);
    cudaFree(data);
}
__global__ void test(int *to) {
    if (to[threadIdx.x] > 5) to[threadIdx.x] = 5; //~ uninitialized
}

SCENARIO(pinned_memory_that_the_host_set) {
    int *data;
    OK(cudaMallocHost(&data, BYTES));
    for (int i = 0; i < N; i++) data[i] = i;
    test<<<1, N>>>(data);
    OK(cudaFreeHost(data));
}

SCENARIO(padding_is_no_gap) {
    Tagged *items, host[N];
    cudaMalloc(&items, sizeof host);
    tag<<<1, N>>>(items);
    OK(cudaMemcpy(host, items, sizeof host, cudaMemcpyDeviceToHost));
    cudaFree(items);
}

SCENARIO(whole_elements_are_no_padding) {
    int *data, host[N];
    cudaMalloc(&data, sizeof host);
    every_other<<<1, N / 2>>>(data);
    cudaMemcpy(host, data, sizeof host, cudaMemcpyDeviceToHost); //~ uninitialized
    cudaFree(data);
}

SCENARIO(last_column_has_no_threads) {
    int *image, host[8 * 33];
    cudaMalloc(&image, sizeof host);
    grid<<<8, 32>>>(image, 33);
    cudaMemcpy(host, image, sizeof host, cudaMemcpyDeviceToHost); //~ uninitialized
    cudaFree(image);
}

SCENARIO(host_overruns_managed_memory_within_its_page) {
    int *data;
    cudaMallocManaged(&data, N); //~ out-of-bounds
    for (int i = 0; i < N; i++) data[i] = i;
    cudaFree(data);
}

SCENARIO(host_overruns_pinned_memory_by_pages) {
    int *data;
    cudaMallocHost(&data, 4096);
    for (int i = 0; i < 4096; i++) data[i] = i; //~ out-of-bounds
    cudaFreeHost(data);
}
