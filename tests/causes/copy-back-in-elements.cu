// says: `n * sizeof(double)`
#include <vector>
__global__ void square(double *out) { out[threadIdx.x] = threadIdx.x * threadIdx.x; }
int main(int argc, char **) {
    int n = 100 * argc;
    std::vector<double> host(n);
    double *out;
    cudaMalloc(&out, n * sizeof(double));
    square<<<1, n>>>(out);
    cudaMemcpy(host.data(), out, n, cudaMemcpyDeviceToHost); //~ invalid-copy cause
    cudaFree(out);
}
