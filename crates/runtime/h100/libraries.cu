// The statuses that cuBLAS, cuFFT, cuRAND and the encoding of tensor maps give for bad arguments. The recording leaves
// out the lines that cuBLAS prints itself.
#include <cstdio>
#include <cublas_v2.h>
#include <cuda.h>
#include <cufft.h>
#include <curand.h>

#define SHOW(...) printf("%s = %d\n", #__VA_ARGS__, int(__VA_ARGS__))

int main() {
    float *x, one = 1;
    cudaMalloc(&x, 1 << 16);
    cudaMemset(x, 0, 1 << 16);
    float *y = x + 4096, *z = y + 4096;
    const cublasOperation_t N = CUBLAS_OP_N, T = CUBLAS_OP_T;
    cublasHandle_t h;
    cublasCreate(&h);
    SHOW(cublasSgemm(nullptr, N, N, 4, 4, 4, &one, x, 4, y, 4, &one, z, 4));
    SHOW(cublasSgemm(h, N, N, -1, 4, 4, &one, x, 4, y, 4, &one, z, 4));
    SHOW(cublasSgemm(h, N, N, 0, 4, 4, &one, x, 1, y, 4, &one, z, 1));
    SHOW(cublasSgemm(h, N, N, 4, 4, 4, &one, x, 3, y, 4, &one, z, 4));
    SHOW(cublasSgemm(h, N, T, 4, 8, 4, &one, x, 4, y, 4, &one, z, 4));
    SHOW(cublasSgemm(h, N, N, 4, 4, 4, &one, x, 4, y, 4, &one, z, 0));
    SHOW(cublasSgemm(h, cublasOperation_t(7), N, 4, 4, 4, &one, x, 4, y, 4, &one, z, 4));
    SHOW(cublasSgemm(h, N, N, 4, 4, 4, nullptr, x, 4, y, 4, &one, z, 4));
    SHOW(cublasSgemmStridedBatched(h, N, N, 4, 4, 4, &one, x, 4, 16, y, 4, 16, &one, z, 4, 16, -1));
    SHOW(cublasGemmEx(h, N, N, 4, 4, 4, &one, x, CUDA_R_16F, 4, y, CUDA_R_32F, 4, &one, z, CUDA_R_32F, 4, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    SHOW(cublasGemmEx(h, N, N, 4, 4, 4, &one, x, CUDA_R_32F, 4, y, CUDA_R_32F, 4, &one, z, CUDA_R_32F, 4, CUBLAS_COMPUTE_16F, CUBLAS_GEMM_DEFAULT));
    SHOW(cublasSgemv(h, N, 4, 4, &one, x, 3, y, 1, &one, z, 1));
    SHOW(cublasSgemv(h, N, 4, 4, &one, x, 4, y, 0, &one, z, 1));
    SHOW(cublasSger(h, 4, -4, &one, x, 1, y, 1, z, 4));
    SHOW(cublasSaxpy(h, -1, &one, x, 1, y, 1));
    SHOW(cublasSgeam(h, T, N, 4, 4, &one, x, 4, &one, y, 4, x, 4));
    SHOW(cublasSetPointerMode(h, cublasPointerMode_t(2)));
    SHOW(cublasSetVector(1, 0, &one, 1, x, 1));
    SHOW(cublasSetWorkspace(h, x + 1, 1024));
    cublasDestroy(h);
    cufftHandle p;
    SHOW(cufftPlan1d(&p, 0, CUFFT_C2C, 1));
    SHOW(cufftPlan2d(&p, 4, -4, CUFFT_C2C));
    SHOW(cufftPlan1d(&p, 8, cufftType(1), 1));
    cufftPlan1d(&p, 8, CUFFT_C2C, 1);
    SHOW(cufftExecR2C(p, x, (cufftComplex *)y));
    SHOW(cufftExecC2C(p, (cufftComplex *)x, (cufftComplex *)y, 0));
    cufftDestroy(p);
    SHOW(cufftDestroy(p));
    SHOW(cufftExecC2C(p, (cufftComplex *)x, (cufftComplex *)y, CUFFT_FORWARD));
    curandGenerator_t g;
    SHOW(curandCreateGenerator(&g, curandRngType_t(7)));
    for (auto kind : {CURAND_RNG_PSEUDO_DEFAULT, CURAND_RNG_PSEUDO_PHILOX4_32_10}) {
        curandCreateGenerator(&g, kind);
        SHOW(curandGenerateNormal(g, x, 3, 0, 1));
        curandDestroyGenerator(g);
    }
    SHOW(curandGenerateUniform(nullptr, x, 4));
    auto encode = [](void *address, cuuint64_t size, cuuint64_t stride, cuuint32_t width, cuuint32_t height, int swizzle, int type = 7, int fill = 0) {
        CUtensorMap map;
        cuuint64_t sizes[] = {size, 8}, strides[] = {stride};
        cuuint32_t box[] = {width, height}, steps[] = {1, 1};
        return cuTensorMapEncodeTiled(&map, CUtensorMapDataType(type), 2, address, sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                      CUtensorMapSwizzle(swizzle), CU_TENSOR_MAP_L2_PROMOTION_NONE, CUtensorMapFloatOOBfill(fill));
    };
    SHOW(encode(x, 64, 256, 32, 8, 3));
    SHOW(encode(x + 1, 64, 256, 32, 8, 0));
    SHOW(encode(nullptr, 64, 256, 32, 8, 0));
    SHOW(encode(x, 0, 256, 32, 8, 0));
    SHOW(encode(x, 64, 260, 32, 8, 0));
    SHOW(encode(x, 64, 64, 32, 8, 0));
    SHOW(encode(x, 64, 256, 3, 8, 0));
    SHOW(encode(x, 64, 256, 32, 257, 0));
    SHOW(encode(x, 64, 256, 64, 8, 3));
    SHOW(encode(x, 64, 256, 256, 256, 0, 8));
    SHOW(encode(x, 64, 256, 32, 8, 0, 2, 1));
    cudaFree(x);
}
