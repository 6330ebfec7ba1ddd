// says: nothing compares it with n = 1,000
// never: i > n
__global__ void fill(float *a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x; //~ cause
#ifdef OLD_BOUNDS
    if (i > n) return;
#endif
    a[i] = 1; //~ out-of-bounds
}

int main() {
    float *a;
    cudaMalloc(&a, 1000 * sizeof(float));
    fill<<<4, 256>>>(a, 1000);
    cudaFree(a);
}
