// Which calls wait for a slow kernel that was launched before them. waits.stdout holds an H100's answers (CUDA 13.0).
// The columns are for a kernel in the legacy stream, and for one in a non-blocking stream.
#include <cstdio>
#include <cstdlib>

__global__ void slow() { for (int i = 0; i < 40; i++) __nanosleep(1000000); }
__global__ void idle() {}
__device__ char symbol[64];

const size_t SMALL = 64, LARGE = 1 << 20;
static char *device, *pinned, *managed, *pageable;
static cudaStream_t apart;
static cudaEvent_t done, other;
static cudaArray_t array;
static const cudaChannelFormatDesc bytes = cudaCreateChannelDesc<char>();
static const cudaMemcpyKind ANY = cudaMemcpyDefault;
static void *p;

template <class Before, class Call> static void row(const char *text, Before before, Call call) {
    printf("%s", text);
    for (cudaStream_t stream : {cudaStream_t(0), apart}) {
        before();
        cudaDeviceSynchronize();
        slow<<<1, 1, 0, stream>>>();
        cudaEventRecord(done, stream);
        call();
        printf("\t%s", cudaEventQuery(done) == cudaSuccess ? "waits" : "returns");
        cudaDeviceSynchronize();
    }
    puts("");
}
#define AFTER(before, ...) row(#before "; " #__VA_ARGS__, [&] { before; }, [&] { __VA_ARGS__; })
#define ROW(...) row(#__VA_ARGS__, [] {}, [&] { __VA_ARGS__; })
#define BETWEEN(to, from) ROW(cudaMemcpy(to, from + LARGE, SMALL, ANY)), ROW(cudaMemcpyAsync(to, from + LARGE, SMALL, ANY))
#define INTO(to) BETWEEN(to, device), BETWEEN(to, pinned), BETWEEN(to, managed), BETWEEN(to, pageable)

int main() {
    size_t size;
    float ms;
    cudaStream_t stream;
    cudaMemPool_t pool;
    cudaTextureObject_t texture;
    cudaResourceDesc resource = {};
    cudaTextureDesc sampling = {};
    cudaFuncAttributes about;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaMalloc(&device, 2 * LARGE), cudaMallocHost(&pinned, 2 * LARGE), cudaMallocManaged(&managed, 2 * LARGE);
    pageable = (char *)calloc(2, LARGE);
    for (char *memory : {device, pinned, managed}) cudaMemset(memory, 0, 2 * LARGE);
    cudaMemcpyToSymbol(symbol, pageable, SMALL);
    cudaMallocArray(&array, &bytes, SMALL, 1);
    resource.res.array.array = array;
    cudaStreamCreateWithFlags(&apart, cudaStreamNonBlocking);
    cudaEventCreate(&done), cudaEventCreate(&other), cudaEventRecord(other);
    cudaDeviceGetDefaultMemPool(&pool, 0);
    cudaGraphCreate(&graph, 0);
    // Loading a kernel waits, so both are loaded first.
    idle<<<1, 1>>>(), slow<<<1, 1>>>();

    INTO(device), INTO(pinned), INTO(managed), INTO(pageable);
    ROW(cudaMemcpy(device, pageable, LARGE, ANY));
    ROW(cudaMemcpy(device, pinned, SMALL, cudaMemcpyDeviceToDevice));
    ROW(cudaMemcpy(managed, device, SMALL, cudaMemcpyDeviceToDevice));
    ROW(cudaMemcpy(managed, device, SMALL, cudaMemcpyDeviceToHost));
    ROW(cudaMemcpy(managed, managed + LARGE, SMALL, cudaMemcpyDeviceToDevice));
    ROW(cudaMemcpyAsync(managed, managed + LARGE, SMALL, cudaMemcpyHostToHost));
    ROW(cudaMemcpyAsync(pinned, pinned + LARGE, SMALL, cudaMemcpyHostToHost));
    ROW(cudaMemcpy(device, device + LARGE, 0, ANY));
    ROW(cudaMemcpyPeer(device, 0, device + LARGE, 0, SMALL));
    ROW(cudaMemcpyToSymbol(symbol, pageable, SMALL));
    ROW(cudaMemcpyFromSymbol(pageable, symbol, SMALL));
    ROW(cudaMemcpy2DToArray(array, 0, 0, pageable, SMALL, SMALL, 1, ANY));
    ROW(cudaMemcpy2DToArray(array, 0, 0, device, SMALL, SMALL, 1, ANY));
    ROW(cudaMemset(device, 0, SMALL));
    ROW(cudaMemset(pinned, 0, SMALL));
    ROW(cudaMemset(managed, 0, SMALL));
    ROW(cudaMemsetAsync(pinned, 0, SMALL));
    ROW(cudaMemPrefetchAsync(managed, SMALL, cudaMemLocation{cudaMemLocationTypeHost, 0}, 0));
    ROW(cudaMemAdvise(managed, SMALL, cudaMemAdviseUnsetReadMostly, cudaMemLocation{cudaMemLocationTypeDevice, 0}));

    ROW(cudaMalloc(&p, SMALL));
    ROW(cudaMallocHost(&p, SMALL));
    ROW(cudaMallocManaged(&p, SMALL));
    ROW(cudaFree(nullptr));
    AFTER(cudaMalloc(&p, SMALL), cudaFree(p));
    AFTER(cudaMalloc(&p, SMALL), cudaFreeAsync(p, 0));
    AFTER(cudaMallocManaged(&p, SMALL), cudaFree(p));
    AFTER(cudaMallocAsync(&p, SMALL, 0), cudaFree(p));
    AFTER(cudaMallocAsync(&p, SMALL, 0), cudaFreeAsync(p, 0));
    AFTER(cudaMallocHost(&p, SMALL), cudaFreeHost(p));
    AFTER(cudaHostRegister(pageable, LARGE, 0), cudaHostUnregister(pageable));
    AFTER(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr), cudaDestroyTextureObject(texture));
    AFTER(cudaMallocArray(&array, &bytes, SMALL, 1), cudaFreeArray(array));
    ROW(cudaMemPoolTrimTo(pool, 0));
    ROW(cudaMemGetInfo(&size, &size));

    ROW(cudaDeviceSynchronize());
    ROW(cudaStreamSynchronize(0));
    ROW(cudaStreamSynchronize(cudaStreamPerThread));
    ROW(cudaStreamQuery(0));
    ROW(while (cudaStreamQuery(0) == cudaErrorNotReady) {});
    ROW(cudaEventElapsedTime(&ms, other, done));
    ROW(cudaEventSynchronize(other));
    ROW(cudaStreamWaitEvent(0, done));
    ROW(cudaStreamCreate(&stream));
    AFTER(cudaStreamCreate(&stream), cudaStreamSynchronize(stream));
    AFTER(cudaStreamCreate(&stream), cudaStreamDestroy(stream));
    ROW(idle<<<1, 1>>>());
    ROW(cudaGetLastError());
    ROW(cudaSetDevice(0));
    ROW(cudaFuncGetAttributes(&about, idle));
    ROW(cudaGraphInstantiate(&executable, graph));
    ROW(cudaGraphLaunch(executable, 0));
    ROW(cudaDeviceSetLimit(cudaLimitStackSize, 2048));
}
