// nvcc: -arch=sm_90
// The assembler fuses a product into its sum when neither has a rounding mode. Each line hashes one form's results.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdio>

constexpr int THREADS = 256;

__device__ float operand(unsigned which) {
    unsigned x = (threadIdx.x * 16 + which) * 0x9e3779b1u;
    return (int)((x ^ x >> 15) * 0x85ebca6bu) * 1e-9f;
}

__device__ unsigned as_single(float x) { return __float_as_uint(x); }
__device__ unsigned long long as_double(float x) { return __double_as_longlong(x / 3.0); }
__device__ unsigned short as_half(float x) { return __half_as_ushort(__float2half(x)); }
__device__ unsigned short as_brain(float x) { return __bfloat16_as_ushort(__float2bfloat16(x)); }
__device__ unsigned as_halves(float x) { return as_half(x) << 16 | as_half(x / 3); }
__device__ unsigned as_brains(float x) { return as_brain(x) << 16 | as_brain(x / 3); }

#define FORM(convert, bits, letter, product, sum)                                                             \
    {                                                                                                         \
        auto a = convert(operand(++seed)), b = convert(operand(++seed)), c = convert(operand(++seed)), d = a; \
        asm volatile("{ .reg .b" #bits " p; " product " p, %1, %2; " sum "; }"                                \
                     : "=" letter(d) : letter(a), letter(b), letter(c));                                      \
        atomicAdd(hashes++, (unsigned long long)d * (2 * threadIdx.x + 1));                                   \
    }
#define FORMS(convert, bits, letter, type)                                                                    \
    FORM(convert, bits, letter, "mul." type, "add." type " %0, p, %3")                                        \
    FORM(convert, bits, letter, "mul." type, "sub." type " %0, p, %3")                                        \
    FORM(convert, bits, letter, "mul." type, "sub." type " %0, %3, p")                                        \
    FORM(convert, bits, letter, "mul.rn." type, "add." type " %0, p, %3")

template <int TYPE> __global__ void combine(unsigned long long *hashes) {
    unsigned seed = 0;
    if (TYPE == 0) { FORMS(as_single, 32, "r", "f32") }
    if (TYPE == 1) { FORMS(as_single, 32, "r", "ftz.f32") }
    if (TYPE == 2) { FORMS(as_double, 64, "l", "f64") }
    if (TYPE == 3) { FORMS(as_half, 16, "h", "f16") }
    if (TYPE == 4) { FORMS(as_halves, 32, "r", "f16x2") }
    if (TYPE == 5) { FORMS(as_half, 16, "h", "ftz.f16") }
    if (TYPE == 6) { FORMS(as_brain, 16, "h", "bf16") }
    if (TYPE == 7) { FORMS(as_brains, 32, "r", "bf16x2") }
}

template <int TYPE> void show(const char *name) {
    unsigned long long *hashes;
    cudaMallocManaged(&hashes, 4 * sizeof *hashes);
    cudaMemset(hashes, 0, 4 * sizeof *hashes);
    combine<TYPE><<<1, THREADS>>>(hashes);
    cudaDeviceSynchronize();
    printf("%-8s %llx %llx %llx %llx\n", name, hashes[0], hashes[1], hashes[2], hashes[3]);
    cudaFree(hashes);
}

int main() {
    show<0>("f32"), show<1>("ftz.f32"), show<2>("f64"), show<3>("f16");
    show<4>("f16x2"), show<5>("ftz.f16"), show<6>("bf16"), show<7>("bf16x2");
}
