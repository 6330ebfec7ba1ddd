// says: start at the same address
__global__ void both(float *out) {
    extern __shared__ float first[];
    extern __shared__ float second[]; //~ cause
    first[threadIdx.x] = 1;
    second[threadIdx.x] = 2; //~ out-of-bounds
    __syncthreads();
    out[threadIdx.x] = first[threadIdx.x] + second[threadIdx.x];
}
int main() {
    float *out;
    cudaMalloc(&out, 128);
    both<<<1, 32, 256>>>(out);
    cudaFree(out);
}
