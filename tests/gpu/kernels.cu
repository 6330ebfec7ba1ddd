// nvcc: -arch=sm_90
// Usage: kernels NAME STEP [graph]
// Each kernel is correct with `step` 0, and with `step` 1 makes the mistake that its marker names.
// They run as two blocks of 32 threads. `in` holds 0 to 63, and `out` has room for 64 ints.
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda_pipeline.h>
#include <mma.h>

namespace wmma = nvcuda::wmma;

#define KERNEL(name) extern "C" __global__ void name(const int *in, int *out, int step)
#define ID (blockIdx.x * 32 + threadIdx.x)

__device__ int table[64];
__constant__ int weights[4] = {1, 2, 3, 4};
__device__ const int *volatile stored[64];

KERNEL(past_argument) {
    out[ID] = in[ID + step]; //~ out-of-bounds
}

KERNEL(into_neighbour) {
    out[ID] = in[ID + step * 128]; //~ out-of-bounds
}

KERNEL(gather) {
    int first = in[63 - ID], second = in[ID];
    out[ID] = in[first] + in[second - step]; //~ out-of-bounds
}

// The guards keep the later reads of most threads from being made, and those would be out of bounds.
KERNEL(run_of_guards) {
    int sum = 0;
    for (int k = 0; k < 4; k++)
        if (ID + 20 * k < 64 + step * (k == 2))
            sum += in[ID + 20 * k] * in[ID]; //~ out-of-bounds
    out[ID] = sum;
}

// The second address depends on whether the first `if` was entered, and the third guard on what it has loaded.
KERNEL(dependent_guards) {
    int next = ID + 64, last = 0;
    if (ID % 2 == 0) {
        next = 62 - ID;
        last = in[ID];
    }
    if (ID % 4 == 0)
        out[ID] = in[next + 2 * step]; //~ out-of-bounds
    if (last > 40)
        out[ID + 1] = in[ID - 42];
}

KERNEL(guarded_stores) {
    __shared__ int tile[80];
    for (int k = 0; k < 3; k++)
        if (threadIdx.x + 32 * k < 80 + step)
            tile[threadIdx.x + 32 * k] = in[threadIdx.x + k]; //~ out-of-bounds
    __syncthreads();
    out[ID] = tile[ID + 16];
}

KERNEL(chosen_argument) {
    const int *from = in[ID] % 2 ? in : out;
    out[ID] = from[ID + step * 64] + 1; //~ out-of-bounds
}

KERNEL(loaded_pointer) {
    stored[ID] = in;
    out[ID] = stored[ID][ID + step * 128]; //~ out-of-bounds
}

KERNEL(one_based_pointer) {
    stored[ID] = in - 1;
    out[ID] = stored[ID][ID + 1 + step]; //~ out-of-bounds
}

KERNEL(end_pointer) {
    stored[ID] = in + 64;
    out[ID] = stored[ID][step - 1 - (int)ID]; //~ out-of-bounds
}

KERNEL(null_pointer) {
    stored[ID] = step ? nullptr : in;
    out[ID] = stored[ID][ID]; //~ null-pointer
}

KERNEL(odd_address) {
    out[ID] = *(const int *)((const char *)in + 4 + step); //~ misaligned
}

KERNEL(device_variable) {
    table[ID + step] = in[ID]; //~ out-of-bounds
    out[ID] = table[ID];
}

KERNEL(constant_variable) {
    out[ID] = weights[ID % 4 + step]; //~ out-of-bounds
}

KERNEL(shared_neighbour) {
    __shared__ int first[32], second[32];
    second[threadIdx.x] = 1;
    first[threadIdx.x + step] = in[ID]; //~ out-of-bounds
    __syncthreads();
    out[ID] = first[31 - threadIdx.x] + second[31 - threadIdx.x];
}

KERNEL(dynamic_shared) {
    extern __shared__ int pool[];
    pool[threadIdx.x + step] = in[ID]; //~ out-of-bounds
    __syncthreads();
    out[ID] = pool[31 - threadIdx.x];
}

__device__ __noinline__ int element(const int *items, int index) {
    return items[index]; //~ shared_argument local_argument
}

KERNEL(shared_argument) {
    __shared__ int first[32], second[32];
    first[threadIdx.x] = second[threadIdx.x] = in[ID];
    __syncthreads();
    out[ID] = element(first, threadIdx.x + step) + element(second + 32, -1); //~ out-of-bounds
}

KERNEL(local_argument) {
    int first[8], second[8];
    for (int i = 0; i < 8; i++)
        first[i] = second[i] = in[i];
    out[ID] = element(first, ID % 8 + step) + element(second, 7); //~ out-of-bounds
}

KERNEL(local_neighbour) {
    int first[8], second[8];
    for (int i = 0; i < 8; i++)
        first[in[i]] = second[in[i]] = i;
    out[ID] = first[ID % 8 + step] + second[in[ID] % 8]; //~ out-of-bounds
}

KERNEL(past_heap_block) {
    volatile int *block = (int *)malloc(5 * sizeof(int));
    block[4 + step] = in[ID]; //~ out-of-bounds
    out[ID] = block[4];
    free((void *)block);
}

KERNEL(freed_heap_block) {
    volatile int *block = (int *)malloc(sizeof(int));
    *block = in[ID];
    if (step && ID == 5)
        free((void *)block);
    out[ID] = *block; //~ use-after-free
    free((void *)block);
}

KERNEL(inner_free) {
    volatile int *block = (int *)malloc(32);
    block[0] = in[ID];
    out[ID] = block[0];
    free((void *)(block + step)); //~ invalid-free
}

KERNEL(async_copy) {
    __shared__ int staged[32];
    __pipeline_memcpy_async(&staged[threadIdx.x], &in[ID + step], sizeof(int)); //~ out-of-bounds
    __pipeline_commit();
    __pipeline_wait_prior(0);
    out[ID] = staged[threadIdx.x];
}

KERNEL(failed_assertion) {
    assert(in[ID] + step < 64); //~ assert
    out[ID] = in[ID];
}

__device__ __noinline__ int depth(const int *in, int left) {
    return left == 0 ? 0 : in[1] + depth(in, left - 1) * in[1] % 1000; //~ deep_recursion
}

KERNEL(deep_recursion) {
    out[ID] = depth(in, 4 + step * 500); //~ stack-overflow
}

// The thread that faults holds a lock for which the others spin.
KERNEL(fault_under_lock) {
    while (atomicCAS(&table[0], 0, 1) != 0) {
    }
    __threadfence();
    out[ID] = in[ID + step * 64]; //~ out-of-bounds
    __threadfence();
    atomicExch(&table[0], 0);
}

// A tile of 8 x 8 ints is as large as an array.
KERNEL(last_row_of_tile) {
    wmma::fragment<wmma::accumulator, 8, 8, 32, int> tile;
    wmma::load_matrix_sync(tile, in, 8 + 4 * step, wmma::mem_row_major); //~ out-of-bounds
    out[ID] = tile.x[0] + tile.x[1];
}

KERNEL(shared_tile) {
    __shared__ __align__(32) int sums[64];
    wmma::fragment<wmma::accumulator, 8, 8, 32, int> tile;
    wmma::fill_fragment(tile, in[3]);
    wmma::store_matrix_sync(sums + 8 * step, tile, 8, wmma::mem_col_major); //~ out-of-bounds
    __syncthreads();
    out[ID] = sums[32 + threadIdx.x];
}

// Only the first eight lanes' addresses count.
KERNEL(matrix_rows) {
    __shared__ __align__(16) int rows[32];
    rows[threadIdx.x] = in[ID];
    __syncthreads();
    unsigned row = __cvta_generic_to_shared(rows + 4 * (threadIdx.x + step)), pair;
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(pair) : "r"(row)); //~ out-of-bounds
    out[ID] = pair;
}

// The threads that wait for a copy that was not made must end too.
KERNEL(bulk_load) {
    __shared__ __align__(16) int row[36];
    __shared__ unsigned long long arrival;
    unsigned to = __cvta_generic_to_shared(row), barrier = __cvta_generic_to_shared(&arrival), bytes = 128 + 16 * step;
    size_t from = __cvta_generic_to_global(in + 32);
    if (threadIdx.x == 0)
        asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(barrier) : "memory");
    __syncthreads();
    if (threadIdx.x == 0) {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                     ::"r"(to), "l"(from), "r"(bytes), "r"(barrier) : "memory"); //~ out-of-bounds
    }
    for (int done = 0; !done;)
        asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(barrier) : "memory");
    out[ID] = row[threadIdx.x];
}

KERNEL(bulk_store) {
    __shared__ __align__(16) int row[32];
    row[threadIdx.x] = in[ID];
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    unsigned from = __cvta_generic_to_shared(row + 4 * step);
    size_t to = __cvta_generic_to_global(out + ID);
    if (threadIdx.x == 0) {
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 128;" ::"l"(to), "r"(from) : "memory"); //~ out-of-bounds
        asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
    }
}

#define ENTRY(name) {#name, name}
const struct {
    const char *name;
    void (*kernel)(const int *, int *, int);
} KERNELS[] = {
    ENTRY(past_argument),    ENTRY(into_neighbour),    ENTRY(gather),           ENTRY(chosen_argument),
    ENTRY(loaded_pointer),   ENTRY(one_based_pointer), ENTRY(end_pointer),      ENTRY(null_pointer),
    ENTRY(odd_address),      ENTRY(device_variable),   ENTRY(constant_variable), ENTRY(shared_neighbour),
    ENTRY(dynamic_shared),   ENTRY(shared_argument),   ENTRY(local_argument),   ENTRY(local_neighbour),
    ENTRY(past_heap_block),  ENTRY(freed_heap_block),  ENTRY(inner_free),       ENTRY(async_copy),
    ENTRY(failed_assertion), ENTRY(deep_recursion),    ENTRY(fault_under_lock), ENTRY(last_row_of_tile),
    ENTRY(shared_tile),      ENTRY(matrix_rows),       ENTRY(bulk_load),        ENTRY(bulk_store),
    ENTRY(run_of_guards),    ENTRY(dependent_guards),  ENTRY(guarded_stores),
};

int main(int argc, char **argv) {
    int values[64], *in, *out, step = atoi(argv[2]);
    for (int i = 0; i < 64; i++)
        values[i] = i;
    cudaMalloc(&in, sizeof values);
    cudaMalloc(&out, sizeof values);
    cudaMemcpy(in, values, sizeof values, cudaMemcpyHostToDevice);
    cudaMemset(out, 0, sizeof values);
    void *arguments[] = {&in, &out, &step};
    for (const auto &entry : KERNELS) {
        if (strcmp(entry.name, argv[1]) != 0)
            continue;
        cudaKernelNodeParams launch = {(void *)entry.kernel, 2, 32, 32 * sizeof(int), arguments, nullptr};
        if (argc > 3) {
            cudaGraph_t graph;
            cudaGraphNode_t node;
            cudaGraphExec_t executable;
            cudaGraphCreate(&graph, 0);
            cudaGraphAddKernelNode(&node, graph, nullptr, 0, &launch);
            cudaGraphInstantiate(&executable, graph);
            cudaGraphLaunch(executable, 0);
        } else {
            cudaLaunchKernel(launch.func, launch.gridDim, launch.blockDim, arguments, launch.sharedMemBytes);
        }
    }
    cudaError_t status = cudaMemcpy(values, out, sizeof values, cudaMemcpyDeviceToHost);
    unsigned sum = 0;
    for (int value : values)
        sum = sum * 31 + value;
    printf("%s %u\n", cudaGetErrorName(status), sum);
    cudaFree(in);
    cudaFree(out);
}
