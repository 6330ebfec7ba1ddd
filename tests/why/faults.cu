// The argument picks a kernel with one mistake, which thread 5 of block 1 makes when `k` is 2.
#include <cassert>
#include <cstring>

#define IS_CHOSEN (blockIdx.x == 1 && threadIdx.x == 5 && k == 2)

__global__ void overflow(int *data) {
    for (int k = 0; k < 4; k++)
        data[IS_CHOSEN ? 64 : blockIdx.x * 32 + threadIdx.x] = k; //~ out-of-bounds
}

__global__ void unwritten(int *data, const int *fresh) {
    for (int k = 0; k < 4; k++)
        if (IS_CHOSEN && fresh[k] > 0) data[0] = k; //~ uninitialized
}

__global__ void race(int *data) {
    for (int k = 0; k < 4; k++)
        data[IS_CHOSEN ? 0 : blockIdx.x * 32 + threadIdx.x] = k + blockIdx.x * 10; //~ data-race
}

__global__ void failing(int *data) {
    for (int k = 0; k < 4; k++)
        assert(!IS_CHOSEN); //~ assert
}

__global__ void dividing(int *data, int one) {
    for (int k = 0; k < 4; k++)
        data[blockIdx.x * 32 + threadIdx.x] = 12 / (one - IS_CHOSEN); //~ division-by-zero
}

__global__ void crooked(int *data) {
    for (int k = 0; k < 4; k++)
        if (IS_CHOSEN) *(int *)((char *)data + k) = 1; //~ misaligned
}

__global__ void endless(volatile int *data) {
    for (unsigned turn = 0; data[0] == 0; turn++)
        data[1] = turn;
}

int main(int, char **words) {
    int *data, *fresh;
    cudaMalloc(&data, 64 * sizeof(int));
    cudaMalloc(&fresh, 64 * sizeof(int));
    cudaMemset(data, 0, 64 * sizeof(int));
    auto is = [&](const char *name) { return !strcmp(words[1], name); };
    if (is("out-of-bounds")) overflow<<<2, 32>>>(data);
    if (is("uninitialized")) unwritten<<<2, 32>>>(data, fresh);
    if (is("data-race")) race<<<2, 32>>>(data);
    if (is("assert")) failing<<<2, 32>>>(data);
    if (is("division-by-zero")) dividing<<<2, 32>>>(data, 1);
    if (is("misaligned")) crooked<<<2, 32>>>(data);
    if (is("endless")) endless<<<1, 1>>>(data);
    cudaDeviceSynchronize();
    cudaFree(data), cudaFree(fresh);
}
