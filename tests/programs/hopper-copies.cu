// nvcc: -arch=sm_90a -lcuda
// A digest of what each kind of bulk copy moves.
#include <cooperative_groups.h>
#include <cstdint>
#include <cstdio>
#include <cuda.h>
#include <cuda/ptx>
#include <vector>
namespace ptx = cuda::ptx;

constexpr int TILE = 8192, TENSOR = 1 << 18;
enum Kind { Load, Store, Add, Least, Im2col, Im2colStore, Multicast, Replaced };
struct Job {
    Kind kind;
    int rank, at[5], bytes;
    uint16_t offsets[2];
};

// A wrong count of bytes shows in the result, and does not hang a GPU.
__device__ bool await(uint64_t *barrier) {
    for (int round = 0; round < 100000; round++)
        if (ptx::mbarrier_test_wait_parity(barrier, 0)) return true;
    return false;
}

template <int RANK> __device__ void start(const CUtensorMap *map, const Job &job, uint32_t *tile, uint64_t *landed) {
    int at[RANK];
    for (int i = 0; i < RANK; i++) at[i] = job.at[i];
    if (job.kind == Store) ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, map, at, tile);
    if (job.kind == Add) ptx::cp_reduce_async_bulk_tensor(ptx::space_global, ptx::space_shared, ptx::op_add, map, at, tile);
    if (job.kind == Least) ptx::cp_reduce_async_bulk_tensor(ptx::space_global, ptx::space_shared, ptx::op_min, map, at, tile);
    if (job.kind == Load || job.kind == Replaced) ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, tile, map, at, landed);
    if (job.kind == Multicast) ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, tile, map, at, landed, uint16_t(3));
}

__device__ const CUtensorMap *replaced(const CUtensorMap &given, CUtensorMap *spare) {
    __shared__ alignas(128) CUtensorMap map;
    if (threadIdx.x == 0) {
        map = given;
        ptx::tensormap_replace_global_dim(ptx::space_shared, &map, ptx::n32_t<1>(), 5);
        ptx::tensormap_replace_box_dim(ptx::space_shared, &map, ptx::n32_t<0>(), 16);
        ptx::tensormap_replace_global_stride(ptx::space_shared, &map, ptx::n32_t<0>(), uint64_t(512));
        ptx::tensormap_replace_swizzle_mode(ptx::space_shared, &map, ptx::n32_t<2>());
    }
    __syncwarp();
    ptx::tensormap_cp_fenceproxy(ptx::sem_release, ptx::scope_gpu, spare, &map, ptx::n32_t<128>());
    ptx::fence_proxy_tensormap_generic(ptx::sem_acquire, ptx::scope_gpu, spare, ptx::n32_t<128>());
    return spare;
}

__global__ void __cluster_dims__(2) copy(const __grid_constant__ CUtensorMap given, Job job, uint32_t *tiles, CUtensorMap *spare) {
    __shared__ alignas(1024) uint32_t tile[TILE / 4];
    __shared__ uint64_t landed;
    auto cluster = cooperative_groups::this_cluster();
    bool loads = job.kind == Load || job.kind == Im2col || job.kind >= Multicast;
    bool waits = loads && (blockIdx.x == 0 || job.kind == Multicast);
    for (int i = threadIdx.x; i < TILE / 4; i += 32) tile[i] = 0x3c003c00 + i * 0x10003;
    const CUtensorMap *map = job.kind == Replaced && blockIdx.x == 0 ? replaced(given, spare) : &given;
    if (threadIdx.x == 0) {
        ptx::mbarrier_init(&landed, 1);
        ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &landed, job.bytes);
    }
    ptx::fence_proxy_async();
    cluster.sync();
    if (blockIdx.x == 0 && threadIdx.x == 0) {
        uint32_t to = __cvta_generic_to_shared(tile), barrier = __cvta_generic_to_shared(&landed);
        if (job.kind == Im2col)
            asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4, %5}], [%6], {%7, %8};"
                         :: "r"(to), "l"(map), "r"(job.at[0]), "r"(job.at[1]), "r"(job.at[2]), "r"(job.at[3]), "r"(barrier), "h"(job.offsets[0]), "h"(job.offsets[1]) : "memory");
        else if (job.kind == Im2colStore)
            asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.im2col_no_offs.bulk_group [%1, {%2, %3, %4, %5}], [%0];"
                         :: "r"(to), "l"(map), "r"(job.at[0]), "r"(job.at[1]), "r"(job.at[2]), "r"(job.at[3]) : "memory");
        else if (job.rank == 1) start<1>(map, job, tile, &landed);
        else if (job.rank == 2) start<2>(map, job, tile, &landed);
        else if (job.rank == 3) start<3>(map, job, tile, &landed);
        else start<5>(map, job, tile, &landed);
        ptx::cp_async_bulk_commit_group();
        ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
    }
    bool isLate = waits && !await(&landed);
    cluster.sync();
    for (int i = threadIdx.x; i < TILE / 4; i += 32) tiles[blockIdx.x * TILE / 4 + i] = isLate && i == 0 ? 0xdead : tile[i];
}

// Each block sends to the other in every way that needs no tensor map.
__global__ void __cluster_dims__(2) exchange(uint32_t *tiles, uint32_t *tensor) {
    __shared__ alignas(16) uint32_t own[64], inbox[256];
    __shared__ uint64_t landed;
    auto cluster = cooperative_groups::this_cluster();
    for (int i = threadIdx.x; i < 256; i += 32) inbox[i] = i, own[i % 64] = i % 64 * 7 + blockIdx.x;
    if (threadIdx.x == 0) {
        ptx::mbarrier_init(&landed, 1);
        ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &landed, 128 + 128 + 256 + 256 + 64);
    }
    ptx::fence_proxy_async();
    cluster.sync();
    uint32_t *theirs = cluster.map_shared_rank(inbox, blockIdx.x ^ 1);
    uint64_t *barrier = cluster.map_shared_rank(&landed, blockIdx.x ^ 1);
    ptx::st_async(theirs + threadIdx.x, 1000 * blockIdx.x + threadIdx.x, barrier);
    ptx::red_async(ptx::op_add, theirs + 32 + threadIdx.x % 4, threadIdx.x, barrier);
    if (threadIdx.x == 0) {
        ptx::cp_async_bulk(ptx::space_cluster, ptx::space_shared, theirs + 64, own, 256, barrier);
        ptx::cp_reduce_async_bulk(ptx::space_cluster, ptx::space_shared, ptx::op_max, theirs + 128, own, 256, barrier);
        ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, inbox + 192, tensor + 512, 64, &landed);
        ptx::cp_reduce_async_bulk(ptx::space_global, ptx::space_shared, ptx::op_add, tensor, own, 256);
        ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, tensor + 64 + 64 * blockIdx.x, own, 256);
        ptx::cp_async_bulk_commit_group();
        ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
    }
    await(&landed);
    for (int i = threadIdx.x; i < 256; i += 32) tiles[blockIdx.x * 256 + i] = inbox[i];
    cluster.sync();
}

uint32_t *memory;
std::vector<uint32_t> words((TENSOR + 2 * TILE) / 4);

template <class Launch> void show(const char *name, Launch launch) {
    for (size_t i = 0; i < words.size(); i++) words[i] = 0x38003800 + (i * 2654435761u & 0x07ff0fff) + (i % 4 << 12);
    cudaMemcpy(memory, words.data(), words.size() * 4, cudaMemcpyHostToDevice);
    launch();
    cudaError_t status = cudaMemcpy(words.data(), memory, words.size() * 4, cudaMemcpyDeviceToHost);
    uint64_t digest = 0;
    for (uint32_t value : words) digest = digest * 1000003 + value;
    printf("%s: %016llx %d\n", name, (unsigned long long)digest, status);
}

int main() {
    CUtensorMap map, *spare;
    cudaMalloc(&memory, words.size() * 4);
    cudaMalloc(&spare, sizeof map);
    uint32_t *tiles = memory + TENSOR / 4;
    uint64_t sizes[] = {37, 11, 6, 3, 2}, strides[] = {320, 3584, 21504, 64512};
    auto tiled = [&](const char *name, int type, std::vector<uint32_t> box, Job job, int swizzle = 0, int fill = 0, uint32_t step = 1) {
        uint32_t steps[] = {1, step, 1, 1, 1};
        job.rank = box.size();
        CUresult status = cuTensorMapEncodeTiled(&map, CUtensorMapDataType(type), job.rank, memory, sizes, strides, box.data(), steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                                 CUtensorMapSwizzle(swizzle), CU_TENSOR_MAP_L2_PROMOTION_NONE, CUtensorMapFloatOOBfill(fill));
        if (status) return void(printf("%s: %d\n", name, status));
        show(name, [&] { copy<<<2, 32>>>(map, job, tiles, spare); });
    };
    tiled("one axis", 2, {32}, {Load, 0, {16}, 128});
    tiled("bytes", 0, {48, 4}, {Load, 0, {0, 9}, 192});
    tiled("before the start", 1, {16, 8}, {Load, 0, {-8, -3}, 256});
    tiled("three axes", 4, {8, 4, 3}, {Load, 0, {32, 2, 4}, 768});
    tiled("five axes", 7, {4, 2, 2, 2, 2}, {Load, 0, {4, 1, 2, 2, 0}, 256});
    tiled("every third row", 2, {8, 8}, {Load, 0, {4, 2}, 96}, 0, 0, 3);
    for (int swizzle = 1; swizzle < 4; swizzle++) {
        tiled("swizzled", 7, {4u << swizzle, 16}, {Load, 0, {8, 0}, 256 << swizzle}, swizzle);
        tiled("swizzled, with short rows", 7, {2u << swizzle, 16}, {Load, 0, {8, 0}, 128 << swizzle}, swizzle);
        tiled("swizzled store", 6, {8u << swizzle, 16}, {Store, 0, {16, 2}}, swizzle);
    }
    for (int type : {6, 7, 8, 9, 10, 11}) tiled("filled with NaN", type, {8, 4}, {Load, 0, {32, 9}, type == 8 ? 256 : type == 6 || type == 9 ? 64 : 128}, 0, 1);
    tiled("tf32", 11, {32, 8}, {Load, 0, {0, 0}, 1024});
    tiled("tf32 store", 11, {32, 8}, {Store, 0, {0, 0}});
    tiled("store over the edge", 0, {32, 8}, {Store, 0, {16, 6}});
    for (int type : {2, 3, 4, 6, 7, 9}) tiled("add", type, {16, 4}, {Add, 0, {24, 9}});
    for (int type : {3, 5, 6, 9}) tiled("least", type, {16, 4}, {Least, 0, {24, 9}});
    tiled("multicast", 2, {32, 8}, {Multicast, 0, {4, 4}, 1024}, 3);
    tiled("replaced", 2, {8, 8}, {Replaced, 0, {4, 1}, 512});
    auto columns = [&](const char *name, int lower, int upper, uint32_t step, Job job, int swizzle) {
        int lowers[] = {lower, lower}, uppers[] = {upper, upper};
        uint32_t steps[] = {1, step, step, 1};
        cuTensorMapEncodeIm2col(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 4, memory, sizes, strides, lowers, uppers, 16, 96, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                CUtensorMapSwizzle(swizzle), CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
        show(name, [&] { copy<<<2, 32>>>(map, job, tiles, spare); });
    };
    columns("im2col", 0, 0, 1, {Im2col, 4, {4, 3, 2, 0}, 6144, {0, 0}}, 0);
    columns("im2col with padding", -1, -1, 1, {Im2col, 4, {24, -1, -1, 1}, 6144, {2, 1}}, 2);
    columns("im2col with steps", -1, -2, 2, {Im2col, 4, {0, 1, 1, 0}, 6144, {1, 2}}, 0);
    columns("im2col store", 0, 0, 1, {Im2colStore, 4, {4, 3, 2, 1}}, 0);
    show("between blocks", [&] { exchange<<<2, 32>>>(tiles, memory); });
    cudaFree(memory);
    cudaFree(spare);
}
