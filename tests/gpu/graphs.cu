// nvcc: -arch=sm_90
// Graphs as the runtime API makes and changes them. All are correct, and must print what they do unchecked.
#include <cstdio>

const int COUNT = 1024;
__device__ int offset;

__global__ void scale(int *values, int factor) {
    cudaGridDependencySynchronize();
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    values[i] = values[i] * factor + offset;
}

__global__ void point(int **where, int *to) { *where = to; }

__global__ void fill(int **where) { (*where)[threadIdx.x] = threadIdx.x; }

int *values, *pinned;
cudaStream_t stream, side;

void count_up(void *) {
    for (int i = 0; i < COUNT; i++)
        pinned[i] = i;
}

void show(const char *name, cudaGraphExec_t executable) {
    for (cudaStream_t own : {stream, side, stream})
        cudaGraphLaunch(executable, own);
    cudaError_t status = cudaDeviceSynchronize();
    printf("%s: %d %d %s\n", name, pinned[1], pinned[COUNT - 1], cudaGetErrorName(status));
}

// A host function, copies, two branches, and a kernel that may start early.
cudaGraph_t captured(int factor, bool allocates) {
    cudaGraph_t graph;
    cudaEvent_t event;
    int *own = values;
    cudaEventCreate(&event);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    if (allocates)
        cudaMallocAsync(&own, COUNT * sizeof(int), stream);
    cudaLaunchHostFunc(stream, count_up, nullptr);
    cudaMemcpyAsync(own, pinned, COUNT * sizeof(int), cudaMemcpyHostToDevice, stream);
    cudaEventRecord(event, stream);
    cudaStreamWaitEvent(side, event);
    scale<<<2, COUNT / 4, 0, side>>>(own + COUNT / 2, 5);
    scale<<<2, COUNT / 4, 0, stream>>>(own, 2);
    cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {2, COUNT / 4, 0, stream, &early, 1};
    cudaLaunchKernelEx(&config, scale, own, factor);
    cudaEventRecord(event, side);
    cudaStreamWaitEvent(stream, event);
    cudaMemcpyAsync(pinned, own, COUNT * sizeof(int), cudaMemcpyDeviceToHost, stream);
    if (allocates)
        cudaFreeAsync(own, stream);
    cudaStreamEndCapture(stream, &graph);
    return graph;
}

// The graph's memory outlives it, is freed, and comes back with its next launch.
void reallocate() {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    int *own;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    cudaMallocAsync(&own, COUNT * sizeof(int), stream);
    point<<<1, 1, 0, stream>>>((int **)values, own);
    fill<<<1, COUNT, 0, stream>>>((int **)values);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&executable, graph);
    for (int round = 0; round < 2; round++) {
        cudaGraphLaunch(executable, stream);
        cudaMemcpy(pinned, own, COUNT * sizeof(int), cudaMemcpyDeviceToHost);
        printf("reallocated: %d %s\n", pinned[COUNT - 1], cudaGetErrorName(cudaFree(own)));
    }
}

int main() {
    int one = 1, factor = 2;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaMalloc(&values, COUNT * sizeof(int));
    cudaMallocHost(&pinned, COUNT * sizeof(int));
    cudaMemcpyToSymbol(offset, &one, sizeof one);
    cudaStreamCreate(&stream);
    cudaStreamCreate(&side);

    cudaGraphInstantiate(&executable, captured(3, false));
    show("captured", executable);
    cudaGraphExecUpdateResultInfo info;
    cudaGraphExecUpdate(executable, captured(7, false), &info);
    show("updated", executable);
    cudaGraphExecDestroy(executable);

    cudaGraphInstantiate(&executable, captured(3, true));
    show("with its own memory", executable);

    cudaGraphNode_t kernel, copy;
    void *arguments[] = {&values, &factor};
    cudaKernelNodeParams launch = {(void *)scale, 4, COUNT / 4, 0, arguments, nullptr};
    cudaGraphCreate(&graph, 0);
    cudaGraphAddKernelNode(&kernel, graph, nullptr, 0, &launch);
    cudaGraphAddMemcpyNode1D(&copy, graph, &kernel, 1, pinned, values, COUNT * sizeof(int), cudaMemcpyDeviceToHost);
    cudaGraphInstantiate(&executable, graph);
    factor = 9;
    cudaGraphKernelNodeSetParams(kernel, &launch);
    show("built", executable);
    factor = 3;
    cudaGraphExecKernelNodeSetParams(executable, kernel, &launch);
    cudaGraphExecMemcpyNodeSetParams1D(executable, copy, pinned, values + 5, 8, cudaMemcpyDeviceToHost);
    show("changed", executable);
    cudaGraphNodeParams general = {cudaGraphNodeTypeKernel};
    general.kernel.func = launch.func;
    general.kernel.gridDim = 1;
    general.kernel.blockDim = 32;
    general.kernel.kernelParams = arguments;
    factor = 0;
    cudaGraphExecNodeSetParams(executable, kernel, &general);
    show("changed again", executable);

    reallocate();
    cudaFree(values);
    cudaFreeHost(pinned);
}
