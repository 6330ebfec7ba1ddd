// says: call `__syncthreads()` at the end of the loop's body
// never: atomic
#include <cstdio>
__global__ void oddEven(int *keys) {
    __shared__ int s[128];
    int t = threadIdx.x;
    s[t] = keys[t]; s[t + 64] = keys[t + 64];
    __syncthreads();
    for (int phase = 0; phase < 128; phase++) {
        int i = 2 * t + (phase & 1);
        if (i + 1 < 128 && s[i] > s[i + 1]) { int k = s[i]; s[i] = s[i + 1]; s[i + 1] = k; }  //~ data-race
    }  //~ cause
    keys[t] = s[t]; keys[t + 64] = s[t + 64];
}
int main() {
    int *keys; cudaMallocManaged(&keys, 128 * sizeof(int));
    for (int i = 0; i < 128; i++) keys[i] = i * 37 % 128;
    oddEven<<<1, 64>>>(keys);
    cudaDeviceSynchronize();
    int ok = 1; for (int i = 0; i < 128; i++) ok &= keys[i] == i;
    printf("%d\n", ok); cudaFree(keys);
}
