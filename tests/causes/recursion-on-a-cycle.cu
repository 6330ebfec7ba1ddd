// says: comes back to itself with the same arguments
// never: cudaLimitStackSize
#include <vector>
__device__ __noinline__ int depth(const int *parent, int node) {
    if (parent[node] < 0) return 0;
    int above = depth(parent, parent[node]); //~ stack-overflow
    return above * 2 + (above & 1) + 1;
}
__global__ void depths(const int *parent, int *out) { out[threadIdx.x] = depth(parent, threadIdx.x); }
int main() {
    std::vector<int> parent(32);
    for (int i = 0; i < 32; i++)
        parent[i] = i / 2; //~ cause
    int *d_parent, *d_out;
    cudaMalloc(&d_parent, 128);
    cudaMalloc(&d_out, 128);
    cudaMemcpy(d_parent, parent.data(), 128, cudaMemcpyHostToDevice);
    depths<<<1, 32>>>(d_parent, d_out);
    cudaDeviceSynchronize();
}
