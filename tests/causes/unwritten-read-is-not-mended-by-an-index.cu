// A replay that explains the finding must leave the memory as unwritten as it was, or any change would seem to help.
// never: replayed with
__global__ void add(const int *sales, int *totals, int n) {
    int s = blockIdx.x * blockDim.x + threadIdx.x;
    if (s <= n - 1) totals[s] += sales[s]; //~ uninitialized
}

int main() {
    int *sales, *totals;
    cudaMalloc(&sales, 601 * sizeof(int)), cudaMalloc(&totals, 601 * sizeof(int));
    cudaMemset(sales, 0, 601 * sizeof(int));
    cudaMemset(totals, 0, 600); //~ cause
    add<<<5, 128>>>(sales, totals, 600);
    cudaFree(sales), cudaFree(totals);
}
