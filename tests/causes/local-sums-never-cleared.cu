// says: never written
__global__ void sums(const float *in, float *out) {
    float totals[4]; //~ cause
    for (int i = 0; i < 4; i++) totals[i] += in[i]; //~ uninitialized
    out[threadIdx.x] = totals[0] + totals[1] + totals[2] + totals[3];
}
int main() {
    float *in, *out;
    cudaMalloc(&in, 16), cudaMalloc(&out, 128);
    cudaMemset(in, 0, 16);
    sums<<<1, 32>>>(in, out);
    cudaFree(in), cudaFree(out);
}
