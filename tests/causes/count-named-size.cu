// says: `size * sizeof(float)`
__global__ void clear(float *x, int size) {
    if (threadIdx.x < size) x[threadIdx.x] = 0; //~ out-of-bounds
}
int main() {
    const int size = 96;
    float *x;
    cudaMalloc(&x, size); //~ cause
    clear<<<1, 128>>>(x, size);
    cudaDeviceSynchronize();
}
