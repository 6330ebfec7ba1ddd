// says: __syncwarp
// never: __syncthreads
__device__ int mutex, top, sink[64];
__global__ void pop() {
    bool lead = threadIdx.x % 32 == 0;
    while (lead && atomicCAS(&mutex, 0, 1)) {}
    __threadfence();
    __syncwarp();
    atomicExch(&sink[threadIdx.x], top); //~ data-race
    if (lead) top += 32; //~ data-race
    __syncwarp();
    __threadfence();
    if (lead) atomicExch(&mutex, 0);
}
int main() {
    pop<<<1, 64>>>();
    cudaDeviceSynchronize();
}
