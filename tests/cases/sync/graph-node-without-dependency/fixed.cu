#include <cstdio>

__global__ void squares(int *out) { out[threadIdx.x] = threadIdx.x * threadIdx.x; }

__global__ void halves(int *out, const int *in) { out[threadIdx.x] = in[threadIdx.x] / 2; }

int main() {
    const int n = 128;
    int *d_squares, *d_halves, result[n];
    cudaMalloc(&d_squares, sizeof result);
    cudaMalloc(&d_halves, sizeof result);
    void *fill_arguments[] = {&d_squares}, *use_arguments[] = {&d_halves, &d_squares};
    cudaKernelNodeParams fill = {(void *)squares, 1, n, 0, fill_arguments, nullptr};
    cudaKernelNodeParams use = {(void *)halves, 1, n, 0, use_arguments, nullptr};
    cudaGraph_t graph;
    cudaGraphNode_t filled, used;
    cudaGraphExec_t executable;
    cudaGraphCreate(&graph, 0);
    cudaGraphAddKernelNode(&filled, graph, nullptr, 0, &fill);
    cudaGraphAddKernelNode(&used, graph, &filled, 1, &use);
    cudaGraphInstantiate(&executable, graph);
    cudaGraphLaunch(executable, 0);
    cudaMemcpy(result, d_halves, sizeof result, cudaMemcpyDeviceToHost);
    printf("last: %d\n", result[n - 1]);
    cudaFree(d_squares);
    cudaFree(d_halves);
}
