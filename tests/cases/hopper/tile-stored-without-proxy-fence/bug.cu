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

constexpr int ROWS = 100, COLS = 72, TILE = 32;

__global__ void transpose(const __grid_constant__ CUtensorMap from, const __grid_constant__ CUtensorMap to) {
    __shared__ alignas(128) int in[TILE][TILE];
    __shared__ alignas(128) int out[TILE][TILE];
    __shared__ uint64_t landed;
    bool leader = threadIdx.x == 0 && threadIdx.y == 0;
    if (leader) {
        ptx::mbarrier_init(&landed, 1);
        ptx::fence_proxy_async();
    }
    __syncthreads();
    for (int step = 0; step * TILE < ROWS; step++) {
        int source[] = {int(blockIdx.x) * TILE, step * TILE}, target[] = {source[1], source[0]};
        if (leader) {
            ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &landed, sizeof in);
            ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, in, &from, source, &landed);
        }
        await(&landed, step & 1);
        for (int y = threadIdx.y; y < TILE; y += blockDim.y) out[threadIdx.x][y] = in[y][threadIdx.x]; //~ data-race cause
        __syncthreads(); //~ cause
        if (leader) {
            ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, &to, target, out); //~ data-race cause
            ptx::cp_async_bulk_commit_group();
            ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
        }
        __syncthreads();
    }
}

int main() {
    std::vector<int> values(ROWS * COLS), flipped(ROWS * COLS);
    for (int i = 0; i < ROWS * COLS; i++) values[i] = i * 31 % 1009;
    int *d_in, *d_out;
    cudaMalloc(&d_in, ROWS * COLS * sizeof(int));
    cudaMalloc(&d_out, ROWS * COLS * sizeof(int));
    cudaMemcpy(d_in, values.data(), ROWS * COLS * sizeof(int), cudaMemcpyHostToDevice);
    auto from = describe(CU_TENSOR_MAP_DATA_TYPE_INT32, 4, d_in, COLS, ROWS, TILE, TILE, CU_TENSOR_MAP_SWIZZLE_NONE);
    auto to = describe(CU_TENSOR_MAP_DATA_TYPE_INT32, 4, d_out, ROWS, COLS, TILE, TILE, CU_TENSOR_MAP_SWIZZLE_NONE);
    transpose<<<(COLS + TILE - 1) / TILE, dim3(TILE, 4)>>>(from, to);
    cudaError_t status = cudaMemcpy(flipped.data(), d_out, ROWS * COLS * sizeof(int), cudaMemcpyDeviceToHost);
    int wrong = 0;
    for (int i = 0; i < ROWS * COLS; i++) wrong += flipped[i % COLS * ROWS + i / COLS] != values[i];
    printf("wrong: %d last: %d\nstatus: %s\n", wrong, flipped.back(), cudaGetErrorName(status));
    cudaFree(d_in);
    cudaFree(d_out);
}
