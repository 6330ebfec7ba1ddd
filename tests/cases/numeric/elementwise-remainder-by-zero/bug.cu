#include <cstdint>
#include <cstdio>
#include <vector>

template <typename T>
struct Strided {
    char *base;
    size_t step;
    __device__ T &operator[](size_t i) const { return *reinterpret_cast<T *>(base + i * step); }
};

#define OP_ADD(x, y) ((x) + (y))
#define OP_MOD(x, y) ((x) % (y))

#define DEFINE_BINARY(name, OP, DIVIDES)                                                             \
    template <typename T>                                                                            \
    __global__ void name(Strided<T> a, Strided<T> b, Strided<T> c, size_t n, int *refused) {         \
        for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) { \
            c[i] = OP(a[i], b[i]);                                                                   \
        }                                                                                            \
    }

DEFINE_BINARY(add, OP_ADD, false)
DEFINE_BINARY(modulo, OP_MOD, true) //~ division-by-zero cause

int main() {
    const size_t n = 500, bytes = n * sizeof(int32_t);
    std::vector<int32_t> a(n), b(n), c(n);
    for (size_t i = 0; i < n; i++) a[i] = i * 3 + 1, b[i] = (i + 1) % 97;
    char *d_a, *d_b, *d_c;
    int *d_refused, refused = 0;
    cudaMalloc(&d_a, bytes), cudaMalloc(&d_b, bytes), cudaMalloc(&d_c, bytes), cudaMalloc(&d_refused, sizeof(int));
    cudaMemcpy(d_a, a.data(), bytes, cudaMemcpyHostToDevice);
    cudaMemcpy(d_b, b.data(), bytes, cudaMemcpyHostToDevice);
    cudaMemset(d_refused, 0, sizeof(int));
    Strided<int32_t> x{d_a, 4}, y{d_b, 4}, z{d_c, 4};
    add<<<2, 128>>>(x, y, z, n, d_refused);
    modulo<<<2, 128>>>(z, y, x, n, d_refused);
    cudaMemcpy(&refused, d_refused, sizeof(int), cudaMemcpyDeviceToHost);
    cudaError_t status = cudaMemcpy(c.data(), d_a, bytes, cudaMemcpyDeviceToHost);
    long total = 0;
    for (int32_t v : c) total += v;
    printf("%ld, %d refused\nstatus: %s\n", total, refused, cudaGetErrorName(status));
    cudaFree(d_a), cudaFree(d_b), cudaFree(d_c), cudaFree(d_refused);
}
