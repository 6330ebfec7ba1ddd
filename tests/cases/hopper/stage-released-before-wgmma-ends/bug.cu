// nvcc: -gencode=arch=compute_90a,code=compute_90a
#include <cstdint>
#include <cstdio>
#include <cuda.h>
#include <cuda/ptx>
#include <cuda_fp16.h>
#include <vector>
namespace ptx = cuda::ptx;

CUtensorMap describe(CUtensorMapDataType type, int bytes, void *data, uint64_t cols, uint64_t rows, uint32_t boxCols,
                     uint32_t boxRows, CUtensorMapSwizzle swizzle) {
    decltype(&cuTensorMapEncodeTiled) encode;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void **)&encode, 12000, cudaEnableDefault);
    CUtensorMap map;
    uint64_t sizes[] = {cols, rows}, pitch[] = {cols * bytes};
    uint32_t box[] = {boxCols, boxRows}, steps[] = {1, 1};
    encode(&map, type, 2, data, sizes, pitch, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
           CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    return map;
}

__device__ void await(uint64_t *barrier, int phase) {
    while (!ptx::mbarrier_try_wait_parity(barrier, phase)) {}
}

constexpr int M = 128, N = 32, K = 512, STAGES = 2;

__device__ uint64_t matrix(const half *tile) {
    return __cvta_generic_to_shared(tile) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62;
}

__global__ void gemm(float *c, const __grid_constant__ CUtensorMap mapA, const __grid_constant__ CUtensorMap mapB) {
    __shared__ alignas(1024) half a[STAGES][64 * 64];
    __shared__ alignas(1024) half b[STAGES][8 * 64];
    __shared__ uint64_t full[STAGES], empty[STAGES];
    if (threadIdx.x < STAGES) {
        ptx::mbarrier_init(&full[threadIdx.x], 1);
        ptx::mbarrier_init(&empty[threadIdx.x], 128);
        ptx::fence_proxy_async();
    }
    __syncthreads();
    if (threadIdx.x == 128) {
        for (int step = 0; step < K / 64; step++) {
            int s = step % STAGES, atA[] = {step * 64, int(blockIdx.y) * 64}, atB[] = {step * 64, int(blockIdx.x) * 8};
            if (step >= STAGES) await(&empty[s], (step / STAGES - 1) & 1);
            ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &full[s], sizeof a[s] + sizeof b[s]);
            ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, a[s], &mapA, atA, &full[s]); //~ data-race
            ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, b[s], &mapB, atB, &full[s]); //~ data-race
        }
    } else if (threadIdx.x < 128) {
        float d[4] = {};
        for (int step = 0; step < K / 64; step++) {
            int s = step % STAGES;
            await(&full[s], step / STAGES & 1);
            asm volatile("wgmma.fence.sync.aligned;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]));
            for (int k = 0; k < 64; k += 16)
                asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %5, 1, 1, 1, 0, 0;" //~ data-race
                             : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(matrix(a[s] + k)), "l"(matrix(b[s] + k))); //~ data-race
            asm volatile("wgmma.commit_group.sync.aligned;");
            ptx::mbarrier_arrive(&empty[s]); //~ cause
            asm volatile("wgmma.wait_group.sync.aligned 0;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : : "memory"); //~ cause
        }
        int row = blockIdx.y * 64 + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, col = blockIdx.x * 8 + threadIdx.x % 4 * 2;
        for (int i = 0; i < 4; i++) c[(row + i / 2 * 8) * N + col + i % 2] = d[i];
    }
}

int main() {
    std::vector<half> a(M * K), b(N * K);
    for (int i = 0; i < M * K; i++) a[i] = i * 7 % 11 - 5;
    for (int i = 0; i < N * K; i++) b[i] = i * 5 % 13 - 6;
    half *d_a, *d_b;
    float *d_c;
    cudaMalloc(&d_a, M * K * sizeof(half));
    cudaMalloc(&d_b, N * K * sizeof(half));
    cudaMalloc(&d_c, M * N * sizeof(float));
    cudaMemcpy(d_a, a.data(), M * K * sizeof(half), cudaMemcpyHostToDevice);
    cudaMemcpy(d_b, b.data(), N * K * sizeof(half), cudaMemcpyHostToDevice);
    auto mapA = describe(CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, d_a, K, M, 64, 64, CU_TENSOR_MAP_SWIZZLE_128B);
    auto mapB = describe(CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, d_b, K, N, 64, 8, CU_TENSOR_MAP_SWIZZLE_128B);
    gemm<<<dim3(N / 8, M / 64), 160>>>(d_c, mapA, mapB);
    std::vector<float> c(M * N);
    cudaError_t status = cudaMemcpy(c.data(), d_c, M * N * sizeof(float), cudaMemcpyDeviceToHost);
    int wrong = 0;
    double digest = 0;
    for (int i = 0; i < M * N; i++) {
        float sum = 0;
        for (int k = 0; k < K; k++) sum += float(a[i / N * K + k]) * float(b[i % N * K + k]);
        wrong += sum != c[i];
        digest += c[i] * (i % 17);
    }
    printf("wrong: %d digest: %.0f\nstatus: %s\n", wrong, digest, cudaGetErrorName(status));
    cudaFree(d_a);
    cudaFree(d_b);
    cudaFree(d_c);
}
