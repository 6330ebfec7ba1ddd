// nvcc: -lcublas -lcublasLt -lcufft -lcurand
// Digests of what cuBLAS, cuBLASLt, cuFFT and cuRAND compute. Inputs are small integers, so few sums are rounded.
#include <cmath>
#include <cstdio>
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cufft.h>
#include <curand.h>
#include <vector>

constexpr int COUNT = 4096;
void *buffers[4];

template <class T> struct Arrays {
    T *a = (T *)buffers[0], *b = (T *)buffers[1], *c = (T *)buffers[2], *d = (T *)buffers[3];
};

// Runs a call on fresh inputs, and prints a digest of the arrays that it may write.
template <class T, class Call> void show(const char *name, Call call, double unit = 1) {
    std::vector<T> values(COUNT);
    for (int which = 0; which < 4; which++) {
        for (int i = 0; i < COUNT; i++) values[i] = T(float((i * i * (which + 3) + i) % 7 - 3));
        cudaMemcpy(buffers[which], values.data(), COUNT * sizeof(T), cudaMemcpyHostToDevice);
    }
    int status = call(Arrays<T>());
    double digest = 0;
    for (int which = 1; which < 4; which++) {
        cudaMemcpy(values.data(), buffers[which], COUNT * sizeof(T), cudaMemcpyDeviceToHost);
        for (int i = 0; i < COUNT; i++) digest += double(float(values[i])) * ((i + which) % 13 - 5);
    }
    printf("%s: %d %ld\n", name, status, lround(digest / unit));
}

#define SHOW(T, ...) show<T>(#__VA_ARGS__, [&](Arrays<T> x) { return __VA_ARGS__; })
#define Z(pointer) (cuDoubleComplex *)(pointer)
#define C(pointer) (cuComplex *)(pointer)
const cublasOperation_t N = CUBLAS_OP_N, T = CUBLAS_OP_T, H = CUBLAS_OP_C;

void blas() {
    cublasHandle_t h;
    cublasCreate(&h);
    const float f[] = {2, -1, 3, 1};
    const double g[] = {2, -1, 3, 1};
    const __half e[] = {2.f, -1.f};
    const int whole[] = {1, 0};
    SHOW(float, cublasSaxpy(h, 40, f, x.a, -2, x.b, 3));
    SHOW(double, cublasZaxpy(h, 40, Z(g), Z(x.a), 1, Z(x.b), 2));
    SHOW(float, cublasCsscal(h, 30, f, C(x.b), 2));
    SHOW(double, cublasDcopy(h, 30, x.a, 2, x.b, -1));
    SHOW(float, cublasSswap(h, 30, x.b, 2, x.c, 1));
    SHOW(float, cublasSrot(h, 30, x.b, 1, x.c, 1, f, f + 1));
    float result[2] = {};
    int place = 0;
    SHOW(float, cublasCdotc(h, 50, C(x.a), 1, C(x.b), 2, C(result)) ? -1 : int(result[0] * 1000 + result[1]));
    SHOW(float, cublasScasum(h, 50, C(x.a), 3, result) ? -1 : int(result[0]));
    SHOW(float, cublasSnrm2(h, 50, x.a, 1, result) ? -1 : int(result[0] * 100));
    SHOW(double, cublasIdamax(h, 50, x.a + 1, 2, &place) ? -1 : place);
    SHOW(double, cublasIzamin(h, 50, Z(x.a), 1, &place) ? -1 : place);
    SHOW(float, cublasSgemv(h, T, 9, 5, f, x.a, 11, x.b, 2, f + 1, x.c, -1));
    SHOW(double, cublasZgemv(h, H, 9, 5, Z(g), Z(x.a), 11, Z(x.b), 1, Z(g + 2), Z(x.c), 1));
    SHOW(float, cublasCgerc(h, 9, 5, C(f), C(x.a), 1, C(x.b), 2, C(x.c), 10));
    SHOW(double, cublasDsymv(h, CUBLAS_FILL_MODE_UPPER, 9, g, x.a, 10, x.b, 1, g + 1, x.c, 1));
    SHOW(float, cublasChemv(h, CUBLAS_FILL_MODE_LOWER, 9, C(f), C(x.a), 10, C(x.b), 1, C(f + 2), C(x.c), 1));
    SHOW(float, cublasStrmv(h, CUBLAS_FILL_MODE_UPPER, T, CUBLAS_DIAG_NON_UNIT, 9, x.a, 10, x.b, 1));
    SHOW(double, cublasDtrsv(h, CUBLAS_FILL_MODE_LOWER, N, CUBLAS_DIAG_UNIT, 9, x.a, 10, x.b, 1));
    SHOW(float, cublasCgeam(h, H, N, 9, 5, C(f), C(x.a), 6, C(f + 2), C(x.b), 10, C(x.c), 11));
    SHOW(float, cublasSgemm(h, T, N, 9, 5, 7, f, x.a, 8, x.b, 10, f + 1, x.c, 11));
    SHOW(float, cublasSgemm(h, N, N, 9, 5, 0, f, x.a, 9, x.b, 1, f + 2, x.c, 11));
    SHOW(double, cublasDgemm_64(h, N, T, 9, 5, 7, g, x.a, 9, x.b, 10, g + 1, x.c, 11));
    SHOW(double, cublasZgemm(h, H, T, 9, 5, 7, Z(g), Z(x.a), 8, Z(x.b), 10, Z(g + 2), Z(x.c), 11));
    SHOW(__half, cublasHgemm(h, N, N, 9, 5, 7, e, x.a, 9, x.b, 10, e + 1, x.c, 11));
    SHOW(float, cublasSgemmStridedBatched(h, N, T, 9, 5, 7, f, x.a, 9, 0, x.b, 10, 80, f + 1, x.c, 11, 64, 3));
    SHOW(__nv_bfloat16, cublasGemmEx(h, T, N, 8, 4, 8, f, x.a, CUDA_R_16BF, 8, x.b, CUDA_R_16BF, 16, f + 1, x.c, CUDA_R_16BF, 8, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    SHOW(int, cublasGemmEx(h, T, N, 8, 4, 8, whole, x.a, CUDA_R_8I, 8, x.b, CUDA_R_8I, 16, whole + 1, x.c, CUDA_R_32I, 8, CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT));
    Arrays<float> own;
    float *pointers[] = {own.a, own.a + 70, own.b + 5, own.b, own.c, own.d}, **listed;
    cudaMalloc(&listed, sizeof pointers);
    cublasSetVector(6, sizeof(float *), pointers, 1, listed, 1);
    SHOW(float, cublasSgemmBatched(h, N, N, 9, 5, 7, f, listed, 9, listed + 2, 10, f + 1, listed + 4, 11, 2));
    cublasSetPointerMode(h, CUBLAS_POINTER_MODE_DEVICE);
    SHOW(float, cublasSdot(h, 50, x.a, 1, x.b, 1, x.c));
    SHOW(float, cublasSgemm(h, N, N, 9, 5, 7, x.d, x.a, 9, x.b, 10, x.d + 1, x.c, 11));
    cudaFree(listed);
    cublasDestroy(h);
}

int matmul(Arrays<float> x, cublasLtEpilogue_t epilogue, cublasLtOrder_t order) {
    cublasLtHandle_t h;
    cublasLtCreate(&h);
    cublasLtMatmulDesc_t operation;
    cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    float *bias = x.d + 3968, *auxiliary = x.d, alpha = 0.25f, beta = 1;
    int64_t leading = 128;
    cublasOperation_t ofB = epilogue == CUBLASLT_EPILOGUE_BGRADB ? T : N;
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSB, &ofB, sizeof ofB);
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue);
    if (epilogue & (4 | 16 | 256 | 512)) cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias);
    if (epilogue & 128) {
        cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, &auxiliary, sizeof auxiliary);
        cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, &leading, sizeof leading);
    }
    cublasLtMatrixLayout_t layouts[3];
    int shapes[3][2] = {{32, 16}, {16, 16}, {32, 16}};
    for (int i = 0; i < 3; i++) {
        cublasLtMatrixLayoutCreate(&layouts[i], CUDA_R_32F, shapes[i][0], shapes[i][1], 48);
        cublasLtMatrixLayoutSetAttribute(layouts[i], CUBLASLT_MATRIX_LAYOUT_ORDER, &order, sizeof order);
    }
    void *workspace;
    cudaMalloc(&workspace, 1 << 22);
    int status = cublasLtMatmul(h, operation, &alpha, x.a, layouts[0], x.b, layouts[1], &beta, x.c, layouts[2], x.c, layouts[2], nullptr, workspace, 1 << 22, 0);
    for (auto layout : layouts) cublasLtMatrixLayoutDestroy(layout);
    cublasLtMatmulDescDestroy(operation);
    cublasLtDestroy(h);
    cudaFree(workspace);
    return status;
}

void transforms() {
    cufftHandle p;
    auto with = [&](int made, auto run) {
        int status = made + run();
        return status + cufftDestroy(p);
    };
    int sizes[] = {6, 5}, embedding[] = {8, 7};
#define FFT(T, plan, ...) show<T>(#plan " " #__VA_ARGS__, [&](Arrays<T> x) { return with(plan, [&] { return __VA_ARGS__; }); }, 0.7)
    FFT(float, cufftPlan1d(&p, 12, CUFFT_C2C, 3), cufftExecC2C(p, C(x.a), C(x.b), CUFFT_FORWARD));
    FFT(double, cufftPlan2d(&p, 6, 7, CUFFT_Z2Z), cufftExecZ2Z(p, Z(x.b), Z(x.b), CUFFT_INVERSE));
    FFT(double, cufftPlan3d(&p, 3, 4, 5, CUFFT_D2Z), cufftExecD2Z(p, x.a, Z(x.b)));
    FFT(float, cufftPlan2d(&p, 4, 6, CUFFT_R2C), cufftExecR2C(p, x.b, C(x.b)));
    FFT(double, cufftPlanMany(&p, 2, sizes, embedding, 2, 128, sizes, 1, 32, CUFFT_Z2Z, 2), cufftExecZ2Z(p, Z(x.a), Z(x.b), CUFFT_FORWARD));
    cufftHandle back;
    cufftPlan2d(&back, 4, 9, CUFFT_Z2D);
    FFT(double, cufftPlan2d(&p, 4, 9, CUFFT_D2Z), cufftExecD2Z(p, x.b, Z(x.a)) || cufftExecZ2D(back, Z(x.a), x.c));
    cufftDestroy(back);
}

// The calls follow each other, so each also shows where the one before left off.
void randomness(curandRngType_t kind) {
    curandGenerator_t g;
    curandCreateGenerator(&g, kind);
    curandSetPseudoRandomGeneratorSeed(g, 0x123456789abull);
    constexpr int MANY = 300002;
    void *data;
    cudaMalloc(&data, MANY * 8);
    auto print = [&](const char *name, auto zero, int status, int count) {
        std::vector<decltype(zero)> values(count);
        cudaMemcpy(values.data(), data, count * sizeof zero, cudaMemcpyDeviceToHost);
        printf("%d %s: %d %.3f %.3f %.3f\n", kind, name, status, double(values[0]), double(values[count / 2]), double(values[count - 1]));
    };
    print("bits", 0u, curandGenerate(g, (unsigned *)data, MANY), MANY);
    print("uniform", 0.f, curandGenerateUniform(g, (float *)data, 7), 7);
    print("normal", 0.f, curandGenerateNormal(g, (float *)data, MANY, 1, 2), MANY);
    print("uniform doubles", 0., curandGenerateUniformDouble(g, (double *)data, MANY - 1), MANY - 1);
    print("normal doubles", 0., curandGenerateNormalDouble(g, (double *)data, MANY, 0, 1), MANY);
    print("log-normal", 0.f, curandGenerateLogNormal(g, (float *)data, 10, 0, 0.5f), 10);
    curandSetGeneratorOffset(g, 1000003);
    print("bits from an offset", 0u, curandGenerate(g, (unsigned *)data, MANY), MANY);
    curandSetGeneratorOffset(g, 1000002);
    print("doubles from an offset", 0., curandGenerateUniformDouble(g, (double *)data, 6), 6);
    curandSetGeneratorOffset(g, 10);
    curandGenerate(g, (unsigned *)data, 6);
    curandSetPseudoRandomGeneratorSeed(g, 5);
    print("normal, seeded again", 0.f, curandGenerateNormal(g, (float *)data, 6, 0, 1), 6);
    cudaFree(data);
    curandDestroyGenerator(g);
}

int main() {
    for (void *&buffer : buffers) cudaMalloc(&buffer, COUNT * 8);
    blas();
    SHOW(float, matmul(x, CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_ORDER_ROW));
    for (auto epilogue : {CUBLASLT_EPILOGUE_BIAS, CUBLASLT_EPILOGUE_RELU_BIAS, CUBLASLT_EPILOGUE_DRELU, CUBLASLT_EPILOGUE_DRELU_BGRAD, CUBLASLT_EPILOGUE_BGRADA, CUBLASLT_EPILOGUE_BGRADB})
        show<float>("epilogue", [&](Arrays<float> x) { return matmul(x, epilogue, CUBLASLT_ORDER_COL); }, 0.25);
    for (auto epilogue : {CUBLASLT_EPILOGUE_GELU, CUBLASLT_EPILOGUE_GELU_AUX_BIAS, CUBLASLT_EPILOGUE_DGELU, CUBLASLT_EPILOGUE_DGELU_BGRAD})
        show<float>("GELU", [&](Arrays<float> x) { return matmul(x, epilogue, CUBLASLT_ORDER_COL); });
    transforms();
    randomness(CURAND_RNG_PSEUDO_DEFAULT);
    randomness(CURAND_RNG_PSEUDO_PHILOX4_32_10);
    for (void *buffer : buffers) cudaFree(buffer);
}
