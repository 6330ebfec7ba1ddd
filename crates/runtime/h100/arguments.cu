// Each call of the runtime API once with good arguments, and then with each argument spoiled in turn.
// arguments.stdout holds an H100's answers (CUDA 13.0), a line for each call. "crash" means that the process died.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>
#include <sys/mman.h>
#include <sys/wait.h>
#include <tuple>
#include <unistd.h>
#include <vector>

// Numbers whose type does not say how to spoil them.
template <class T, long long BAD> struct Spoilable {
    T value;
    operator T() const { return value; }
};
using Device = Spoilable<int, 7>;
using Flags = Spoilable<unsigned, 0x7000>;
using Bytes = Spoilable<size_t, 1ll << 50>;
using Count = Spoilable<size_t, 0>;

template <class T> static bool spoil(T *&pointer) { return pointer && (pointer = nullptr, true); }
template <class T, long long BAD> static bool spoil(Spoilable<T, BAD> &number) { return number.value = BAD, true; }
template <class T> static bool spoil(T &value) {
    if constexpr (std::is_enum_v<T>) value = T(9999);
    return std::is_enum_v<T>;
}

__device__ char table[64];
__global__ void take(int) {}
__global__ void __cluster_dims__(2, 1, 1) paired() {}
static void nothing(void *) {}
static void told(cudaStream_t, cudaError_t, void *) {}

// What the calls work on. Each try gets its own.
static char host[4096], text[64];
static char *d, *pinned, *managed;
static void *p, *pooled, *arguments[1];
static const void *kernel = (void *)take, *symbol = table;
static const char *name;
static int n;
static unsigned u;
static size_t z;
static unsigned long long id;
static float ms;
static cudaStream_t s, s2;
static cudaEvent_t e, e2;
static cudaMemPool_t pool, pool2;
static cudaArray_t array, array2;
static cudaMipmappedArray_t mipmap;
static cudaTextureObject_t texture, surface;
static cudaGraph_t g, g2, child;
static cudaGraphExec_t x;
static cudaGraphNode_t node, empty, launch, copy, fill, call, nested, record, await, allocation, nodes[16];
static cudaUserObject_t object;
static cudaChannelFormatDesc format;
static cudaResourceDesc resource;
static cudaTextureDesc sampling;
static cudaKernelNodeParams launching;
static cudaMemcpy3DParms box;
static cudaMemcpy3DPeerParms peers;
static cudaMemsetParams filling;
static cudaHostNodeParams calling;
static cudaMemAllocNodeParams allocating;
static cudaMemPoolProps pooling;
static cudaMemAccessDesc reach;
static cudaLaunchConfig_t config;
static cudaLaunchAttributeValue attribute;
static const cudaMemcpyKind H2D = cudaMemcpyHostToDevice, D2H = cudaMemcpyDeviceToHost, D2D = cudaMemcpyDeviceToDevice;
static const cudaMemLocation here = {cudaMemLocationTypeDevice, 0};

// Room for a result of any type.
template <class T> static T *room() {
    alignas(16) static char bytes[sizeof(T)];
    return (T *)memset(bytes, 0, sizeof bytes);
}

static void basics() {
    cudaMalloc(&d, 4096), cudaMallocHost(&pinned, 4096), cudaMemset(d, 0, 4096);
    cudaStreamCreate(&s), cudaEventCreate(&e), cudaEventRecord(e, s), cudaStreamSynchronize(s);
    n = z = u = 0, arguments[0] = &n, config = {1, 1, 0, s}, attribute = {};
    box = {nullptr, {}, {host, 16, 16, 2}, nullptr, {}, {d, 16, 16, 2}, {16, 2, 2}, H2D};
    peers = {nullptr, {}, {d + 256, 16, 16, 2}, 0, nullptr, {}, {d, 16, 16, 2}, 0, {16, 2, 2}};
}

static void unified() { cudaMallocManaged(&managed, 4096); }
static void registered() { cudaHostRegister(host, sizeof host, 0); }
static void capturing() { cudaStreamBeginCapture(s, cudaStreamCaptureModeRelaxed); }
static void none() {}

static void pools() {
    pooling = {cudaMemAllocationTypePinned, cudaMemHandleTypeNone, here}, reach = {here, cudaMemAccessFlagsProtReadWrite};
    cudaMemPoolCreate(&pool, &pooling), cudaMallocAsync(&pooled, 64, s);
}

static void images() {
    format = cudaCreateChannelDesc<char>(), resource = {}, sampling = {};
    cudaMallocArray(&array, &format, 16, 16, cudaArraySurfaceLoadStore), cudaMallocArray(&array2, &format, 16, 16);
    cudaMallocMipmappedArray(&mipmap, &format, {16, 16, 0}, 2);
    resource.res.array.array = array;
    cudaCreateTextureObject(&texture, &resource, &sampling, nullptr), cudaCreateSurfaceObject(&surface, &resource);
}

static void graphs() {
    launching = {(void *)kernel, 1, 1, 0, arguments}, filling = {d, 16, 0, 1, 16, 1}, calling = {nothing, nullptr};
    allocating = {{cudaMemAllocationTypePinned, cudaMemHandleTypeNone, here}, nullptr, 0, 64};
    cudaGraphCreate(&g, 0), cudaGraphCreate(&child, 0), cudaGraphAddEmptyNode(&node, child, nullptr, 0);
    cudaGraphAddEmptyNode(&empty, g, nullptr, 0);
    cudaGraphAddKernelNode(&launch, g, &empty, 1, &launching);
    cudaGraphAddMemcpyNode1D(&copy, g, &launch, 1, d, host, 16, H2D);
    cudaGraphAddMemsetNode(&fill, g, &copy, 1, &filling);
    cudaGraphAddHostNode(&call, g, &fill, 1, &calling);
    cudaGraphAddChildGraphNode(&nested, g, &call, 1, child);
    cudaGraphAddEventRecordNode(&record, g, &nested, 1, e);
    cudaGraphAddEventWaitNode(&await, g, &record, 1, e);
    cudaGraphClone(&g2, g), cudaGraphInstantiate(&x, g);
    cudaUserObjectCreate(&object, host, nothing, 2, cudaUserObjectNoDestructorSync);
    cudaGraphRetainUserObject(child, object, 1, 0);
    z = 16;
}

static void allocated() { graphs(), cudaGraphAddMemAllocNode(&allocation, g2, nullptr, 0, &allocating); }
static void freed() { allocated(), cudaGraphAddMemFreeNode(&node, g2, &allocation, 1, allocating.dptr); }

struct Row {
    const char *name;
    int arity;
    void (*prepare)();
    // Spoils that argument, counting from 1, and makes the call. Gives -1 if it cannot be spoiled.
    std::function<int(int)> attempt;
};
static std::vector<Row> rows;

template <class Make, class Call> static void add(const char *name, void (*prepare)(), Make make, Call call) {
    auto attempt = [=](int spoiled) -> int {
        auto given = make();
        int position = 0;
        bool possible = std::apply([&](auto &...each) { return ((++position == spoiled && spoil(each)) || ... || !spoiled); }, given);
        return possible ? std::apply(call, given) : -1;
    };
    rows.push_back({name, std::tuple_size_v<decltype(make())>, prepare, attempt});
}
#define WITH(prepare, function, ...) \
    add(#function "(" #__VA_ARGS__ ")", prepare, [] { return std::make_tuple(__VA_ARGS__); }, [](auto... each) { return function(each...); })
#define CALL(function, ...) WITH(none, function, __VA_ARGS__)
#define GRAPH(function, ...) WITH(graphs, function, __VA_ARGS__)
#define IMAGE(function, ...) WITH(images, function, __VA_ARGS__)
#define POOL(function, ...) WITH(pools, function, __VA_ARGS__)

#include "arguments.h"

// How far the tries have come. It is shared, so that a new process can go on after one that has died.
struct Progress {
    size_t row;
    int argument;
};

static void advance(Progress &at, const char *answer) {
    if (answer && at.argument) printf("\t%d:%s", at.argument, answer);
    if (!at.argument) printf("%s\t%s", rows[at.row].name, answer);
    if (at.argument++ == rows[at.row].arity) at = {at.row + 1, 0}, puts("");
}

int main() {
    setvbuf(stdout, nullptr, _IONBF, 0);
    list_calls();
    Progress &at = *(Progress *)mmap(nullptr, sizeof at, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    while (at.row < rows.size()) {
        int status;
        if (fork()) {
            wait(&status);
            if (status) advance(at, "crash");
            continue;
        }
        do {
            alarm(20);
            const char *tried = rows[at.row].name;
            basics(), rows[at.row].prepare();
            int answer = rows[at.row].attempt(at.argument);
            advance(at, answer < 0 ? nullptr : cudaGetErrorName(cudaError_t(answer)) + strlen(answer ? "cudaError" : "cuda"));
            if (!strstr(tried, "cudaStreamDestroy")) cudaStreamEndCapture(s, &g);
            cudaHostUnregister(host);
        } while (at.row < rows.size() && cudaDeviceSynchronize() == cudaSuccess);
        _exit(0);
    }
}
