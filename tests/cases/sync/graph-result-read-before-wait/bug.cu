#include <cstdio>

__global__ void squares(int *out) { out[threadIdx.x] = threadIdx.x * threadIdx.x; }

int main() {
    const int n = 128;
    int *d_squares, *result;
    cudaMalloc(&d_squares, n * sizeof(int));
    cudaMallocHost(&result, n * sizeof(int));
    cudaStream_t recording, running;
    cudaStreamCreate(&recording);
    cudaStreamCreate(&running);
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamBeginCapture(recording, cudaStreamCaptureModeGlobal);
    squares<<<1, n, 0, recording>>>(d_squares);
    cudaMemcpyAsync(result, d_squares, n * sizeof(int), cudaMemcpyDeviceToHost, recording);
    cudaStreamEndCapture(recording, &graph);
    cudaGraphInstantiate(&executable, graph);
    cudaGraphLaunch(executable, running); //~ cause
    cudaStreamSynchronize(recording);
    printf("last: %d\n", result[n - 1]); //~ stream-race
    cudaFree(d_squares);
    cudaFreeHost(result);
}
