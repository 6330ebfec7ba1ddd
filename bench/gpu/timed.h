#pragma once
#include <chrono>
#include <cstdio>
#include <utility>

template <class T> struct Buffer {
    T *data;
    Buffer(size_t count, int byte) {
        cudaMalloc(&data, count * sizeof(T));
        cudaMemset(data, byte, count * sizeof(T));
    }
    Buffer(const Buffer &) = delete;
    ~Buffer() { cudaFree(data); }
};

// Times some rounds of work after a first one. The checksum is the first element of `result`.
template <class Work> void timed(const Buffer<unsigned> &result, int rounds, Work work) {
    work();
    cudaDeviceSynchronize();
    auto start = std::chrono::steady_clock::now();
    for (int round = 0; round < rounds; round++) work();
    cudaDeviceSynchronize();
    std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    unsigned first;
    cudaMemcpy(&first, result.data, sizeof first, cudaMemcpyDeviceToHost);
    printf("checksum: %u\nseconds: %.6f\n", first, taken.count());
}
