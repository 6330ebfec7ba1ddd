// says: reads `offset` before it is set
__global__ void shift(int *out, int scale) {
    int offset, i = threadIdx.x; //~ cause
    out[i] = i * scale + offset; //~ uninitialized
}
int main() {
    int *out;
    cudaMalloc(&out, 128);
    shift<<<1, 32>>>(out, 2);
    cudaFree(out);
}
