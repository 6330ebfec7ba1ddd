// says: lo = 5, hi = 6
// never: lock or sets the flag
// never: waits for another thread
__global__ void fill(int *x) { x[threadIdx.x] = threadIdx.x * 2; }

__global__ void search(const int *x, int n, int key, int *out) {
    int lo = 0, hi = n - 1;
    while (lo < hi) { //~ deadlock
        int mid = (lo + hi) / 2; //~ deadlock
        if (x[mid] < key) //~ deadlock
            lo = mid; //~ cause
        else
            hi = mid;
    }
    *out = lo;
}

int main() {
    int *sorted, *other, *found;
    cudaMalloc(&sorted, 64 * sizeof(int));
    cudaMalloc(&other, 64 * sizeof(int));
    cudaMalloc(&found, sizeof(int));
    cudaStream_t first, second;
    cudaStreamCreate(&first);
    cudaStreamCreate(&second);
    fill<<<1, 64, 0, first>>>(sorted);
    fill<<<1, 64, 0, second>>>(other);
    search<<<1, 1, 0, first>>>(sorted, 64, 11, found);
    cudaDeviceSynchronize();
}
