// says: just past the end of `left` and into `right`
// says: "severity":"error"
#include <nvtx3/nvToolsExtMem.h>
__global__ void clear(int *values, int n) {
    if (threadIdx.x <= n) values[threadIdx.x] = 0; //~ out-of-bounds cause
}
int main() {
    int *pool;
    cudaMalloc(&pool, 1024);
    nvtxDomainHandle_t domain = nvtxDomainCreateA("pool");
    nvtxMemVirtualRangeDesc_t whole = {1024, pool}, ranges[] = {{80, pool}, {80, pool + 20}};
    nvtxMemHeapDesc_t heap = {NVTX_EXT_COMPATID_MEM, sizeof heap, 0, NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR,
                              NVTX_MEM_TYPE_VIRTUAL_ADDRESS, sizeof whole, &whole};
    nvtxMemRegionsRegisterBatch_t batch = {NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_TYPE_VIRTUAL_ADDRESS,
                                           nvtxMemHeapRegister(domain, &heap), 2, sizeof whole, ranges};
    nvtxMemRegionsRegister(domain, &batch);
    int *left = pool, *right = pool + 20;
    nvtxMemRegionNameDesc_t name = {NVTX_MEM_REGION_REF_TYPE_POINTER, NVTX_MESSAGE_TYPE_ASCII, {right}, {"right"}};
    nvtxMemRegionsNameBatch_t names = {NVTX_EXT_COMPATID_MEM, sizeof names, 0, 1, sizeof name, &name};
    nvtxMemRegionsName(domain, &names);
    clear<<<1, 32>>>(right, 19);
    clear<<<1, 32>>>(left, 20);
    cudaFree(pool);
}
