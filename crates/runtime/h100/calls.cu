// A table of doubtful and bad calls with the status of each. calls.stdout holds an H100's answers (CUDA 13.0).
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <sys/wait.h>
#include <unistd.h>

#define TRY(...) (printf("%s\t", #__VA_ARGS__), show((__VA_ARGS__)))
#define LAUNCH(...) (printf("%s\t", #__VA_ARGS__), (__VA_ARGS__), show(cudaPeekAtLastError()))
#define VALUE(...) printf("%s\t%lld\n", #__VA_ARGS__, (long long)(__VA_ARGS__))

static void show(cudaError_t status) {
    cudaError_t last = cudaGetLastError();
    printf("%s%s%s\n", cudaGetErrorName(status), last == status ? "" : ", last ", last == status ? "" : cudaGetErrorName(last));
}

__device__ int table[4];
__global__ void idle() {}
__global__ void __launch_bounds__(128) bounded() {}
__global__ void __cluster_dims__(2, 1, 1) paired() {}
__global__ void store(int *to) { *to = 1; }
__global__ void insist(int value) { assert(value); }
__global__ void stop() { __trap(); }
__global__ void uses_heap() { free(malloc(4)); }
__global__ void prints(int really) { if (really) printf("x"); }
static void nothing(void *) {}

static char host[4096];
static char *d, *pinned;
static void *p;
static int n;
static size_t z;
static float ms;
static cudaStream_t s, s2;
static cudaEvent_t e, e2;
static cudaGraph_t g, g2;
static cudaGraphExec_t x;
static const cudaMemcpyKind H2D = cudaMemcpyHostToDevice, D2H = cudaMemcpyDeviceToHost, D2D = cudaMemcpyDeviceToDevice;

static void devices() {
    cudaDeviceProp prop;
    TRY(cudaSetDevice(7));
    TRY(cudaSetDevice(-1));
    TRY(cudaGetDevice(nullptr));
    TRY(cudaGetDeviceCount(nullptr));
    TRY(cudaGetDeviceProperties(&prop, 7));
    TRY(cudaGetDeviceProperties(nullptr, 0));
    TRY(cudaDeviceGetAttribute(&n, (cudaDeviceAttr)9999, 0));
    TRY(cudaDeviceGetAttribute(&n, cudaDevAttrWarpSize, 7));
    TRY(cudaSetDeviceFlags(0xffff));
    TRY(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
    TRY(cudaDeviceGetLimit(&z, (cudaLimit)99));
    TRY(cudaDeviceSetLimit((cudaLimit)99, 1));
    TRY(cudaDeviceSetLimit(cudaLimitStackSize, 1 << 20));
    for (int limit = 0; limit < 7; limit++) {
        z = 0;
        TRY(cudaDeviceGetLimit(&z, (cudaLimit)limit));
        VALUE(z);
    }
    TRY(cudaDeviceCanAccessPeer(&n, 0, 0));
    TRY(cudaDeviceEnablePeerAccess(0, 0));
    TRY(cudaDeviceGetStreamPriorityRange(nullptr, &n));
    VALUE(n);
    VALUE((cudaSetDevice(7), cudaSetDevice(0), cudaPeekAtLastError()));
    VALUE((cudaMalloc(&p, 1ull << 50), cudaGetLastError()));
    VALUE(cudaGetLastError());
    puts(cudaGetErrorName((cudaError_t)12345));
    puts(cudaGetErrorString((cudaError_t)12345));
}

static void memory() {
    cudaPointerAttributes about;
    TRY(cudaMalloc((void **)nullptr, 8));
    TRY(cudaMalloc(&p, 0));
    VALUE(p == nullptr);
    TRY(cudaMalloc(&p, 1ull << 50));
    TRY(cudaMallocManaged(&p, 0));
    TRY(cudaMallocManaged(&p, 8, 0));
    TRY(cudaMallocHost(&p, 0));
    TRY(cudaHostAlloc(&p, 8, 64));
    TRY(cudaMallocPitch(&p, &z, 100, 3));
    VALUE(z);
    TRY(cudaFree(p));
    TRY(cudaFree(p));
    TRY(cudaFree(nullptr));
    TRY(cudaFree(host));
    TRY(cudaFree(d + 4));
    TRY(cudaFree(pinned));
    TRY(cudaFreeHost(d));
    TRY(cudaFreeHost(host));
    TRY(cudaFreeHost(nullptr));
    TRY(cudaFreeAsync(host, 0));
    TRY(cudaFreeAsync(nullptr, 0));
    TRY(cudaHostRegister(host, 0, 0));
    TRY(cudaHostRegister(pinned, 64, 0));
    TRY(cudaHostUnregister(host));
    TRY(cudaHostGetDevicePointer(&p, host, 0));
    TRY(cudaHostRegister(host, sizeof host, 0));
    TRY(cudaHostRegister(host, sizeof host, 0));
    TRY(cudaHostUnregister(host));
    TRY(cudaPointerGetAttributes(&about, host));
    VALUE(about.type);
    VALUE(about.device);
    TRY(cudaPointerGetAttributes(&about, pinned + 8));
    VALUE(about.type);
    TRY(cudaMemPrefetchAsync(d, 64, cudaMemLocation{cudaMemLocationTypeDevice, 0}, 0));
    TRY(cudaMemAdvise(d, 64, cudaMemAdviseSetReadMostly, cudaMemLocation{cudaMemLocationTypeDevice, 0}));
}

static void copies() {
    TRY(cudaMemcpy(d, host, 1025, H2D));
    TRY(cudaMemcpy(host, d + 1000, 100, D2H));
    TRY(cudaMemcpy(nullptr, host, 4, H2D));
    TRY(cudaMemcpy(d, nullptr, 4, H2D));
    TRY(cudaMemcpy(nullptr, nullptr, 0, H2D));
    TRY(cudaMemcpy(d, host, 4, (cudaMemcpyKind)9));
    TRY(cudaMemcpy(host, d, 4, H2D));
    TRY(cudaMemcpy(d, host, 4, D2H));
    TRY(cudaMemcpy(d, host, 4, D2D));
    TRY(cudaMemcpy(host, d, 4, D2D));
    TRY(cudaMemcpy(host, host + 8, 4, D2H));
    TRY(cudaMemcpy(host, host + 8, 4, H2D));
    TRY(cudaMemcpy(d, d + 8, 4, H2D));
    TRY(cudaMemcpy(d, d + 8, 4, D2H));
    TRY(cudaMemcpy(d, host, 4, cudaMemcpyHostToHost));
    TRY(cudaMemcpy(pinned, d, 4, H2D));
    TRY(cudaMemcpy(d, pinned, 4, D2H));
    TRY(cudaMemcpy(d, pinned, 4, D2D));
    TRY(cudaMemcpy(pinned, host, 4, H2D));
    TRY(cudaMemcpy(pinned + 1000, d, 100, D2H));
    TRY(cudaMemcpy2D(d, 16, host, 32, 32, 2, H2D));
    TRY(cudaMemcpy2D(d, 512, host, 32, 32, 3, H2D));
    TRY(cudaMemset(d, 0, 1025));
    TRY(cudaMemset(host, 0, 4));
    TRY(cudaMemset(pinned, 0, 4));
    TRY(cudaMemset(nullptr, 0, 4));
    TRY(cudaMemset(nullptr, 0, 0));
    TRY(cudaMemset2D(d, 16, 0, 32, 2));
    TRY(cudaMemcpyToSymbol(table, host, 17));
    TRY(cudaMemcpyToSymbol(table, host, 4, 16));
    TRY(cudaMemcpyToSymbol(table, host, 4, 0, D2H));
    TRY(cudaMemcpyToSymbol("table", host, 4));
    TRY(cudaMemcpyFromSymbol(host, table, 4, 0, H2D));
    TRY(cudaMemcpy(table, host, 4, H2D));
    TRY(cudaGetSymbolAddress(&p, host));
    TRY(cudaGetSymbolSize(&z, host));
    TRY(cudaGetSymbolAddress(&p, table));
}

static void launches() {
    cudaFuncAttributes about;
    LAUNCH(idle<<<0, 1>>>());
    LAUNCH(idle<<<1, 0>>>());
    LAUNCH(idle<<<1, 1025>>>());
    LAUNCH(idle<<<1, dim3(64, 64)>>>());
    LAUNCH(idle<<<1, dim3(1, 1, 65)>>>());
    LAUNCH(idle<<<dim3(1, 65536), 1>>>());
    LAUNCH(idle<<<1, 1, 49153>>>());
    LAUNCH(bounded<<<1, 129>>>());
    LAUNCH(paired<<<3, 1>>>());
    TRY(cudaFuncSetAttribute(idle, cudaFuncAttributeMaxDynamicSharedMemorySize, 232449));
    TRY(cudaFuncSetAttribute(idle, cudaFuncAttributeMaxDynamicSharedMemorySize, 232448));
    LAUNCH(idle<<<1, 1, 232448>>>());
    TRY(cudaLaunchKernel((void *)host, 1, 1, nullptr, 0, 0));
    TRY(cudaLaunchKernel((void *)nullptr, 1, 1, nullptr, 0, 0));
    TRY(cudaLaunchKernel((void *)store, 1, 1, nullptr, 0, 0));
    TRY(cudaLaunchCooperativeKernel((void *)idle, 265, 1024, nullptr, 0, 0));
    TRY(cudaFuncGetAttributes(&about, (void *)host));
    TRY(cudaFuncGetAttributes(&about, bounded));
    VALUE(about.maxThreadsPerBlock);
    VALUE(about.maxDynamicSharedSizeBytes);
    VALUE(about.preferredShmemCarveout);
    TRY(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, idle, 0, 0));
    TRY(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, idle, 2048, 0));
    VALUE(n);
    TRY(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, idle, 96, 20000));
    VALUE(n);
    TRY(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, bounded, 256, 0));
    VALUE(n);
    TRY(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, bounded, 32, 60000));
    VALUE(n);
}

static void streams() {
    TRY(cudaStreamCreate(nullptr));
    TRY(cudaStreamCreateWithFlags(&s2, 8));
    TRY(cudaStreamDestroy(0));
    TRY(cudaStreamWaitEvent(s, nullptr));
    TRY(cudaStreamAddCallback(s, nullptr, nullptr, 0));
    TRY(cudaEventCreateWithFlags(&e2, 64));
    TRY(cudaEventCreateWithFlags(&e2, cudaEventInterprocess));
    TRY(cudaEventRecord(nullptr));
    TRY(cudaEventDestroy(nullptr));
    TRY(cudaEventQuery(e));
    TRY(cudaEventSynchronize(e));
    TRY(cudaEventElapsedTime(&ms, e, e));
    TRY(cudaEventCreateWithFlags(&e2, cudaEventDisableTiming));
    TRY((cudaEventRecord(e), cudaEventRecord(e2), cudaDeviceSynchronize(), cudaEventElapsedTime(&ms, e, e2)));
    TRY(cudaEventElapsedTime(nullptr, e, e));
    TRY(cudaStreamCreateWithPriority(&s2, cudaStreamNonBlocking, -99));
    TRY(cudaStreamGetPriority(s2, &n));
    VALUE(n);
}

#define CAPTURED(...) (cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal), TRY(__VA_ARGS__), TRY(cudaStreamEndCapture(s, &g)))

static void graphs() {
    cudaGraphNode_t a, b;
    cudaGraphExecUpdateResultInfo update;
    TRY(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
    TRY(cudaStreamEndCapture(s, &g));
    CAPTURED(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal));
    CAPTURED(cudaStreamSynchronize(s));
    CAPTURED(cudaStreamQuery(s));
    CAPTURED(cudaDeviceSynchronize());
    CAPTURED(cudaMalloc(&p, 8));
    CAPTURED(cudaMemcpy(d, host, 4, H2D));
    CAPTURED(cudaMemsetAsync(d, 0, 4, 0));
    CAPTURED((cudaStreamSynchronize(s), cudaMemsetAsync(d, 0, 4, s)));
    CAPTURED((cudaEventRecord(e2, s), cudaEventQuery(e2)));
    CAPTURED((cudaEventRecord(e2, s), cudaStreamWaitEvent(s2, e2), cudaMemsetAsync(d, 0, 4, s2)));
    CAPTURED(cudaStreamWaitEvent(s, e));
    CAPTURED(cudaLaunchHostFunc(s, nothing, nullptr));
    TRY(cudaGraphInstantiate(&x, g));
    TRY(cudaGraphCreate(&g2, 1));
    TRY(cudaGraphCreate(&g2, 0));
    TRY(cudaGraphAddEmptyNode(&a, g2, nullptr, 1));
    TRY(cudaGraphAddEmptyNode(&a, g2, nullptr, 0));
    TRY(cudaGraphExecUpdate(x, g2, &update));
    VALUE(update.result);
    TRY(cudaGraphAddEmptyNode(&b, g2, &a, 1));
    TRY(cudaGraphExecUpdate(x, g2, &update));
    VALUE(update.result);
    TRY(cudaGraphAddDependencies(g2, &a, &b, nullptr, 1));
    TRY(cudaGraphAddDependencies(g2, &b, &a, nullptr, 1));
    TRY(cudaGraphInstantiate(&x, g2));
    TRY(cudaGraphLaunch(nullptr, s));
    TRY(cudaGraphDestroy(nullptr));
    TRY(cudaGraphExecDestroy(nullptr));
}

static void arrays() {
    cudaArray_t array;
    cudaTextureObject_t texture;
    cudaChannelFormatDesc one = cudaCreateChannelDesc<int>(), three = {8, 8, 8, 0, cudaChannelFormatKindSigned};
    cudaResourceDesc resource = {};
    cudaTextureDesc sampling = {};
    TRY(cudaMallocArray(&array, &three, 8, 8));
    TRY(cudaMallocArray(&array, &one, 0, 8));
    TRY(cudaMallocArray(&array, &one, 8, 8));
    TRY(cudaMemcpy2DToArray(array, 0, 0, host, 64, 64, 8, H2D));
    TRY(cudaMemcpy2DToArray(array, 0, 1, host, 32, 32, 8, H2D));
    TRY(cudaMemcpy2DToArray(array, 0, 0, host, 32, 32, 8, D2H));
    TRY(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    resource.res.array.array = array;
    TRY(cudaCreateSurfaceObject(&texture, &resource));
    TRY((sampling.filterMode = cudaFilterModeLinear, cudaCreateTextureObject(&texture, &resource, &sampling, nullptr)));
    TRY((sampling.readMode = cudaReadModeNormalizedFloat, cudaCreateTextureObject(&texture, &resource, &sampling, nullptr)));
    TRY(cudaDestroyTextureObject(0));
    TRY(cudaFreeArray(nullptr));
    TRY(cudaFreeArray(array));
}

static void unified() {
    char *m;
    const cudaMemLocation here = {cudaMemLocationTypeDevice, 0}, absent = {cudaMemLocationTypeDevice, 7};
    cudaMallocManaged(&m, 4096);
    TRY(cudaMemPrefetchAsync(m, 4096, absent, 0, s));
    TRY(cudaMemPrefetchAsync(m, 4097, here, 0, s));
    TRY(cudaMemPrefetchAsync(m, 4096, cudaMemLocation{}, 0, s));
    TRY(cudaMemPrefetchAsync(m, 4096, cudaMemLocation{cudaMemLocationTypeHost, 7}, 0, s));
    TRY(cudaMemAdvise(m, 4096, cudaMemAdviseSetAccessedBy, absent));
    TRY(cudaMemAdvise(m, 4096, cudaMemAdviseSetPreferredLocation, absent));
    TRY(cudaMemAdvise(m, 4096, cudaMemAdviseUnsetPreferredLocation, absent));
    TRY(cudaMemAdvise(m, 4096, cudaMemAdviseSetReadMostly, absent));
    TRY(cudaMemAdvise(m, 4096, cudaMemAdviseSetReadMostly, cudaMemLocation{}));
    TRY(cudaMemAdvise(m, 4096, cudaMemAdviseSetAccessedBy, cudaMemLocation{}));
    TRY(cudaStreamAttachMemAsync(s, m + 64, 64, cudaMemAttachSingle));
    TRY(cudaStreamAttachMemAsync(s, m + 64, 0, cudaMemAttachSingle));
    TRY(cudaStreamAttachMemAsync(s, m, 64, cudaMemAttachSingle));
    TRY(cudaStreamAttachMemAsync(s, m, 4096, cudaMemAttachSingle));
    TRY(cudaStreamAttachMemAsync(0, m, 0, cudaMemAttachSingle));
    TRY(cudaStreamAttachMemAsync(0, m, 0, cudaMemAttachGlobal));
    TRY(cudaStreamAttachMemAsync(s, d, 0, cudaMemAttachGlobal));
    TRY(cudaFreeAsync(m, s));
    TRY(cudaFreeHost(m));
    TRY(cudaHostGetFlags((unsigned *)&n, d));
    TRY(cudaHostRegister(d, 64, 0));
}

static void pools() {
    cudaMemPool_t pool;
    cudaMemPoolProps props = {};
    cudaMemAccessDesc reach = {{cudaMemLocationTypeDevice, 7}, cudaMemAccessFlagsProtReadWrite};
    TRY(cudaMemPoolCreate(&pool, &props));
    TRY((props.location = {cudaMemLocationTypeDevice, 0}, cudaMemPoolCreate(&pool, &props)));
    TRY((props.allocType = cudaMemAllocationTypePinned, props.location.id = 7, cudaMemPoolCreate(&pool, &props)));
    TRY((props.location.id = 0, props.maxSize = 32 << 20, cudaMemPoolCreate(&pool, &props)));
    TRY(cudaMallocFromPoolAsync(&p, 33 << 20, pool, s));
    TRY(cudaMallocFromPoolAsync(&p, 32 << 20, pool, s));
    TRY(cudaMallocFromPoolAsync(&p, 1 << 20, pool, s));
    TRY(cudaMemPoolSetAccess(pool, &reach, 1));
    TRY((reach = {{cudaMemLocationTypeDevice, 0}, cudaMemAccessFlagsProtNone}, cudaMemPoolSetAccess(pool, &reach, 1)));
    TRY((z = 1, cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &z)));
    TRY(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &z));
    TRY((cudaDeviceGetDefaultMemPool(&pool, 0), cudaMemPoolDestroy(pool)));
}

static void boxes() {
    cudaMemcpy3DParms box = {nullptr, {}, {host, 16, 16, 2}, nullptr, {}, {d, 16, 16, 2}, {32, 2, 2}, H2D};
    TRY(cudaMemcpy2D(d, 16, host, 16, 64, 1, H2D));
    TRY(cudaMemcpy2D(d, 64, host, 16, 64, 1, H2D));
    TRY(cudaMemcpy2D(d, 0, host, 0, 64, 1, H2D));
    TRY(cudaMemcpy2D(d, 1ull << 31, host, 16, 16, 1, H2D));
    TRY(cudaMemset2D(d, 16, 0, 64, 1));
    TRY(cudaMemcpy3D(&box));
    TRY((box.extent = {32, 1, 1}, cudaMemcpy3D(&box)));
    TRY((box.extent = {16, 3, 2}, cudaMemcpy3D(&box)));
    TRY((box.extent = {16, 3, 1}, cudaMemcpy3D(&box)));
    TRY((box.extent = {16, 2, 2}, box.dstPos = {4, 0, 0}, cudaMemcpy3D(&box)));
    TRY((box.dstPos = {}, box.kind = (cudaMemcpyKind)9, cudaMemcpy3D(&box)));
    TRY(cudaMemset3D({d, 16, 16, 2}, 0, {32, 2, 2}));
    TRY(cudaMemset3D({d, 16, 16, 2}, 0, {16, 3, 2}));
    void *to = d, *from = d + 64;
    size_t bytes = 4, first = 0;
    cudaMemcpyAttributes how = {};
    TRY(cudaMemcpyBatchAsync(&to, &from, &bytes, 1, &how, &first, 1, s));
    TRY((how.srcAccessOrder = cudaMemcpySrcAccessOrderStream, cudaMemcpyBatchAsync(&to, &from, &bytes, 1, &how, &first, 1, 0)));
    TRY((first = 1, cudaMemcpyBatchAsync(&to, &from, &bytes, 1, &how, &first, 1, s)));
}

#define SHAPE(flags, ...) TRY(cudaMalloc3DArray(&array, &f, cudaExtent{__VA_ARGS__}, flags))

static void array_shapes() {
    const unsigned LAYERED = cudaArrayLayered, CUBE = cudaArrayCubemap, SURFACE = cudaArraySurfaceLoadStore, GATHER = cudaArrayTextureGather;
    cudaArray_t array;
    cudaChannelFormatDesc f = cudaCreateChannelDesc<char>();
    SHAPE(0, 131072, 0, 0), SHAPE(0, 131073, 0, 0), SHAPE(0, 131072, 2, 0), SHAPE(0, 2, 65536, 0), SHAPE(0, 2, 65537, 0);
    SHAPE(0, 16384, 2, 2), SHAPE(0, 16385, 2, 2), SHAPE(0, 2, 16385, 2), SHAPE(0, 2, 2, 32768), SHAPE(0, 2, 2, 32769);
    SHAPE(0, 8193, 2, 16385), SHAPE(0, 2, 0, 2);
    SHAPE(LAYERED, 2, 2, 0), SHAPE(LAYERED, 32768, 0, 2), SHAPE(LAYERED, 32769, 0, 2), SHAPE(LAYERED, 2, 32769, 2);
    SHAPE(LAYERED, 2, 2, 2048), SHAPE(LAYERED, 2, 2, 2049);
    SHAPE(CUBE, 8, 8, 6), SHAPE(CUBE, 8, 4, 6), SHAPE(CUBE, 8, 8, 12), SHAPE(CUBE | LAYERED, 8, 8, 12);
    SHAPE(CUBE | LAYERED, 8, 8, 13), SHAPE(CUBE | LAYERED, 8, 8, 2052);
    SHAPE(SURFACE, 32768, 0, 0), SHAPE(SURFACE, 32769, 0, 0), SHAPE(SURFACE, 131072, 2, 0), SHAPE(SURFACE, 2, 2, 16385);
    SHAPE(GATHER, 32768, 2, 0), SHAPE(GATHER, 32769, 2, 0), SHAPE(GATHER, 2, 2, 2), SHAPE(GATHER, 2, 0, 0);
    TRY(cudaMallocArray(&array, &f, 2, 2, LAYERED));
}

template <int WORDS> __global__ void large_frame(int *out, int count) {
    int frame[WORDS];
    for (int i = 0; i < count; i++) frame[i] = i;
    *out = frame[*out];
}

template <int HELD> __global__ void many_registers(float *x, int rounds) {
    float held[HELD];
#pragma unroll
    for (int i = 0; i < HELD; i++) held[i] = x[i];
    while (rounds--)
#pragma unroll
        for (int i = 0; i < HELD; i++) held[i] = held[i] * held[(i + 1) % HELD] + 1;
#pragma unroll
    for (int i = 0; i < HELD && x[0] < 0; i++) x[i] = held[i];
}

template <int HELD> static void registers() {
    cudaFuncAttributes about;
    cudaFuncGetAttributes(&about, many_registers<HELD>);
    VALUE(about.numRegs);
    VALUE(about.maxThreadsPerBlock);
    for (int threads : {32, 96, 256, 640}) VALUE((cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n, many_registers<HELD>, threads, 0), n));
    LAUNCH(many_registers<HELD><<<1, about.maxThreadsPerBlock>>>((float *)d, 0));
    LAUNCH(many_registers<HELD><<<1, about.maxThreadsPerBlock + 1>>>((float *)d, 0));
}

static void resources() {
    cudaMemset(d, 0, 1024);
    registers<40>(), registers<72>(), registers<160>();
    LAUNCH(large_frame<(1 << 18)><<<1, 1>>>((int *)d, 1));
    LAUNCH(large_frame<(100 << 10)><<<1, 1>>>((int *)d, 1));
    LAUNCH(large_frame<(10 << 10)><<<1, 1>>>((int *)d, 1));
    TRY(cudaDeviceSetLimit(cudaLimitStackSize, 400 << 10));
    TRY(cudaDeviceSetLimit(cudaLimitStackSize, 1024));
    TRY(cudaDeviceSetLimit(cudaLimitMaxL2FetchGranularity, 256));
    TRY(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, 1 << 30));
    LAUNCH(uses_heap<<<1, 1>>>());
    TRY(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20));
    TRY(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 16 << 20));
    LAUNCH(prints<<<1, 1>>>(0));
    TRY(cudaDeviceSetLimit(cudaLimitPrintfFifoSize, 32 << 20));
}

static void graph_rules() {
    cudaStreamCaptureStatus status;
    cudaGraphNode_t a, b;
    cudaGraphExec_t second;
    cudaKernelNodeParams launch = {(void *)idle, 1, 2000};
    cudaMemsetParams fill = {d, 16, 0, 3, 4, 1};
    CAPTURED(cudaStreamIsCapturing(cudaStreamLegacy, &status));
    CAPTURED(cudaStreamGetCaptureInfo(cudaStreamLegacy, &status));
    CAPTURED(cudaMallocHost(&p, 8));
    CAPTURED((cudaEventRecord(e, s), cudaEventElapsedTime(&ms, e, e)));
    TRY(cudaEventRecordWithFlags(e, s, cudaEventRecordExternal));
    TRY(cudaStreamWaitEvent(s, e2, cudaEventWaitExternal));
    TRY(cudaStreamUpdateCaptureDependencies(s, nullptr, nullptr, 0, 0));
    CAPTURED((cudaMallocAsync(&p, 64, s), cudaFreeAsync(p, s)));
    TRY(cudaGraphClone(&g2, g));
    TRY((cudaGraphCreate(&g2, 0), cudaGraphAddChildGraphNode(&a, g2, nullptr, 0, g)));
    TRY((z = 1, cudaGraphGetNodes(g, &a, &z), cudaGraphDestroyNode(a)));
    TRY(cudaGraphInstantiate(&x, g));
    TRY(cudaGraphInstantiate(&second, g));
    TRY((cudaGraphExecDestroy(x), cudaGraphInstantiate(&second, g)));
    TRY(cudaGraphAddKernelNode(&a, g2, nullptr, 0, &launch));
    TRY((launch.func = host, cudaGraphAddKernelNode(&a, g2, nullptr, 0, &launch)));
    TRY(cudaGraphAddMemsetNode(&a, g2, nullptr, 0, &fill));
    TRY(cudaGraphAddMemFreeNode(&a, g2, nullptr, 0, d));
    TRY(cudaGraphAddEmptyNode(&a, g2, nullptr, 0));
    cudaGraphNode_t twice[] = {a, a};
    TRY(cudaGraphAddEmptyNode(&b, g2, twice, 2));
    TRY(cudaGraphKernelNodeGetParams(a, &launch));
    TRY((cudaGraphInstantiate(&x, g2), cudaGraphNodeSetEnabled(x, a, 0)));
    TRY(cudaGraphInstantiate(&x, g2, cudaGraphInstantiateFlagUpload));
    TRY(cudaGraphDebugDotPrint(g2, "/nowhere/graph.dot", 0));
}

// A kernel's fault ruins the process's context, so each gets a process.
static void after_fault(int which) {
    if (fork()) return (void)wait(nullptr);
    cudaMalloc(&d, 1024);
    if (which == 0) store<<<1, 1>>>(nullptr);
    if (which == 1) store<<<1, 1>>>((int *)(d + 1));
    if (which == 2) insist<<<1, 1>>>(0);
    if (which == 3) stop<<<1, 1>>>();
    TRY(cudaDeviceSynchronize());
    if (which == 0) {
        VALUE(cudaGetLastError());
        TRY(cudaMalloc(&p, 8));
        TRY(cudaMemcpy(d, host, 4, H2D));
        TRY(cudaFree(d));
        TRY(cudaStreamCreate(&s));
        LAUNCH(idle<<<1, 1>>>());
        TRY(cudaGetDevice(&n));
        TRY(cudaDeviceGetAttribute(&n, cudaDevAttrWarpSize, 0));
    }
    exit(0);
}

int main() {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    for (int which = 0; which < 4; which++) after_fault(which);
    cudaMalloc(&d, 1024);
    cudaMemset(d, 0, 1024);
    cudaMallocHost(&pinned, 1024);
    cudaStreamCreate(&s);
    cudaEventCreate(&e);
    devices();
    memory();
    launches();
    streams();
    graphs();
    arrays();
    copies();
    unified();
    pools();
    boxes();
    array_shapes();
    resources();
    graph_rules();
}
