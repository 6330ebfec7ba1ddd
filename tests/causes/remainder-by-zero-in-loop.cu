// says: takes a remainder by zero
__global__ void divisors(int *counts, long long n) {
    int count = 0;
    for (long long d = 3000 + threadIdx.x; d >= 0; d--) count += n % d == 0; //~ division-by-zero
    counts[threadIdx.x] = count;
}
int main() {
    int *counts;
    cudaMalloc(&counts, 8);
    divisors<<<1, 2>>>(counts, 360);
    cudaFree(counts);
}
