// says: a[4]
__global__ void sum4(const int *in, int *out) {
    int a[4];
    for (int i = 0; i < 4; i++) a[i] = in[i];
    int s = 0;
    for (int i = 0; i <= 4; i++) s += a[i]; //~ out-of-bounds cause
    out[threadIdx.x] = s;
}
int main() {
    int *in, *out;
    cudaMalloc(&in, 16), cudaMalloc(&out, 4);
    cudaMemset(in, 0, 16);
    sum4<<<1, 1>>>(in, out);
    cudaFree(in), cudaFree(out);
}
