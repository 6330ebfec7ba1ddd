// A graph of twenty short stencil kernels, launched again and again.
#include "timed.h"

constexpr unsigned SIDE = 2048;

__global__ void smooth(unsigned *out, const unsigned *in) {
    unsigned x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y, i = y * SIDE + x;
    bool is_inner = x > 0 && y > 0 && x < SIDE - 1 && y < SIDE - 1;
    out[i] = is_inner ? in[i - 1] + in[i + 1] + in[i - SIDE] + in[i + SIDE] + 1 : in[(SIDE + 1) * SIDE / 2];
}

int main() {
    Buffer<unsigned> even(SIDE * SIDE, 1), odd(SIDE * SIDE, 0);
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    for (int step = 0; step < 20; step++) {
        auto [from, to] = step % 2 ? std::pair(odd.data, even.data) : std::pair(even.data, odd.data);
        smooth<<<dim3(SIDE / 32, SIDE / 8), dim3(32, 8), 0, stream>>>(to, from);
    }
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&executable, graph);
    timed(even, 50, [&] { cudaGraphLaunch(executable, stream); });
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
    cudaStreamDestroy(stream);
}
