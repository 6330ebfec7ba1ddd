// says: reads `sum` before it is set
// says: `sum = 0`
__global__ void total(const int *in, int *out, int n) {
    int sum; //~ cause
    for (int i = 0; i < n; i++)
        sum += in[i]; //~ uninitialized
    *out = sum;
}
int main() {
    int *in, *out;
    cudaMalloc(&in, 32), cudaMalloc(&out, 4);
    cudaMemset(in, 0, 32);
    total<<<1, 1>>>(in, out, 8);
    cudaFree(in), cudaFree(out);
}
