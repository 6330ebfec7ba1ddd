// says: __syncthreads
// never: __threadfence
__device__ int next, chunk, sink[64];
__global__ void steal() {
    sink[threadIdx.x] = chunk; //~ data-race
    if (threadIdx.x == 32) {
        if (atomicAdd(&next, 0) < 1000)
            chunk = atomicAdd(&next, 64); //~ data-race
    }
}
int main() {
    steal<<<1, 64>>>();
    cudaDeviceSynchronize();
}
