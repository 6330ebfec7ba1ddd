// says: in no region that is registered in `pool`
#include <nvtx3/nvToolsExtMem.h>
__global__ void clear(int *values) { values[threadIdx.x] = 0; } //~ out-of-bounds
int main() {
    int *pool;
    cudaMalloc(&pool, 1024);
    int *scratch = pool + 64;
    nvtxDomainHandle_t domain = nvtxDomainCreateA("pool");
    nvtxMemVirtualRangeDesc_t whole = {1024, pool}, range = {128, scratch};
    nvtxMemHeapDesc_t heap = {NVTX_EXT_COMPATID_MEM, sizeof heap, 0, NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR,
                              NVTX_MEM_TYPE_VIRTUAL_ADDRESS, sizeof whole, &whole};
    nvtxMemRegionsRegisterBatch_t batch = {NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_TYPE_VIRTUAL_ADDRESS,
                                           nvtxMemHeapRegister(domain, &heap), 1, sizeof range, &range};
    nvtxMemRegionsRegister(domain, &batch);
    clear<<<1, 32>>>(scratch);
    nvtxMemRegionRef_t reference = {scratch};
    nvtxMemRegionsUnregisterBatch_t ended = {NVTX_EXT_COMPATID_MEM, sizeof ended, NVTX_MEM_REGION_REF_TYPE_POINTER, 1,
                                             sizeof reference, &reference};
    nvtxMemRegionsUnregister(domain, &ended);
    clear<<<1, 32>>>(scratch);
    cudaFree(pool);
}
