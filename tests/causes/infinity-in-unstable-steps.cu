// says: overflows
// says: grown without bound
__global__ void step(double *next, const double *u, int n, double rate) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) next[i] = u[i] + rate * (u[(i + n - 1) % n] - 2 * u[i] + u[(i + 1) % n]); //~ invalid-number cause
}
int main() {
    const int n = 4096;
    static double host[n] = {1}, *a, *b;
    cudaMalloc(&a, sizeof host), cudaMalloc(&b, sizeof host);
    cudaMemcpy(a, host, sizeof host, cudaMemcpyHostToDevice);
    for (int t = 0; t < 300; t++) step<<<n / 128, 128>>>(b, a, n, 5), step<<<n / 128, 128>>>(a, b, n, 5);
    cudaMemcpy(host, a, sizeof host, cudaMemcpyDeviceToHost);
    cudaFree(a), cudaFree(b);
}
