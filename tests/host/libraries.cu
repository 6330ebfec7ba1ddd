// Mistakes in calls of cuBLAS, cuFFT and cuRAND.
#include "scenario.h"
#include <cublas_v2.h>
#include <cufft.h>
#include <curand.h>

// Of 8 x 8 floats.
struct Matrix : Buffer {
    Matrix(bool is_written = true) { is_written && cudaMemset(at, 0, BYTES); }
    operator float *() { return (float *)at; }
};

struct Handle {
    cublasHandle_t own;
    Handle() { cublasCreate(&own); }
    ~Handle() { cublasDestroy(own); }
    operator cublasHandle_t() { return own; }
};

const float ONE = 1, ZERO = 0;
const cublasOperation_t PLAIN = CUBLAS_OP_N;

SCENARIO(unwritten_output_with_beta_0) {
    Matrix a, c(false);
    cublasSgemm(Handle(), PLAIN, PLAIN, 8, 8, 8, &ONE, a, 8, a, 8, &ZERO, c, 8);
    EXPECT(c.first() == 0);
}

SCENARIO(last_column_needs_no_padding) {
    Matrix a, c;
    cublasSgemm(Handle(), PLAIN, PLAIN, 4, 4, 4, &ONE, a, 20, a, 20, &ONE, c, 20);
    EXPECT(c.first() == 0);
}

SCENARIO(leading_dimension_too_small) {
    Matrix a, c;
    cublasSgemm(Handle(), PLAIN, PLAIN, 8, 4, 4, &ONE, a, 4, a, 4, &ZERO, c, 8); //~ api-error
}

SCENARIO(batch_too_long) {
    Matrix a, c;
    cublasSgemmStridedBatched(Handle(), PLAIN, PLAIN, 4, 4, 4, &ONE, a, 4, 0, a, 4, 0, &ZERO, c, 4, 16, 5); //~ out-of-bounds
}

SCENARIO(increment_too_large) {
    Matrix x, y;
    cublasSaxpy(Handle(), N, &ONE, x, 2, y, 1); //~ out-of-bounds
}

SCENARIO(host_matrix) {
    Matrix y;
    float x[N] = {};
    cublasSaxpy(Handle(), N, &ONE, x, 1, y, 1); //~ host-pointer
}

SCENARIO(freed_matrix) {
    Matrix y;
    float *x = Matrix();
    cublasSaxpy(Handle(), N, &ONE, x, 1, y, 1); //~ use-after-free
}

SCENARIO(dot_of_unwritten_vector) {
    Matrix x, y(false);
    float result;
    cublasSdot(Handle(), N, x, 1, y, 1, &result); //~ uninitialized
}

SCENARIO(handle_in_the_kernels_stream) {
    Matrix x;
    Handle handle;
    cudaStream_t own = stream(cudaStreamNonBlocking);
    cudaDeviceSynchronize();
    cublasSetStream(handle, own);
    fill<<<1, N, 0, own>>>(x.at, 0);
    cublasSscal(handle, N, &ONE, x, 1);
    cudaStreamSynchronize(own);
}

SCENARIO(real_transform_needs_one_more_element) {
    Matrix from, to;
    cufftHandle plan;
    cufftPlan1d(&plan, N, CUFFT_R2C, 1);
    cufftExecR2C(plan, from, (cufftComplex *)to.at); //~ out-of-bounds
    cufftDestroy(plan);
}

SCENARIO(bytes_as_count_of_random_numbers) {
    Matrix to(false);
    curandGenerator_t generator;
    curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
    curandGenerateUniform(generator, to, BYTES); //~ out-of-bounds
    curandDestroyGenerator(generator);
}
