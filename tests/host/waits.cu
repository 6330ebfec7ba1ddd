// Work is unfinished until CUDA says that it is finished, however much of it there is.
#include "scenario.h"
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>
#include <vector>

__global__ void fill_all(int *to) { to[blockIdx.x * blockDim.x + threadIdx.x] = 1; }
__global__ void greet() { printf("hello\n"); }
__global__ void follow(int *to, const int *from, bool waits) {
    if (waits) cudaGridDependencySynchronize();
    to[threadIdx.x] = from[threadIdx.x];
}

static int *managed(size_t bytes = BYTES) {
    int *made;
    OK(cudaMallocManaged(&made, bytes));
    return (int *)memset(made, 0, bytes);
}

static cudaLaunchConfig_t early(cudaStream_t stream) {
    static cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    return {1, N, 0, stream, &overlap, 1};
}

SCENARIO(time_is_asked_for_without_a_wait) {
    Buffer data;
    cudaEvent_t start, stop;
    float ms;
    cudaEventCreate(&start), cudaEventCreate(&stop);
    cudaEventRecord(start);
    fill<<<1, N>>>(data, 1);
    cudaEventRecord(stop);
    cudaEventElapsedTime(&ms, start, stop); //~ api-error
}

SCENARIO(answer_of_a_query_is_ignored) {
    int *data = managed();
    fill<<<1, N>>>(data, 1);
    cudaStreamQuery(0);
    volatile int seen = data[0]; //~ stream-race
    cudaFree(data);
}

SCENARIO(pool_memory_is_freed_under_a_kernel) {
    int *data;
    cudaStream_t own = stream(cudaStreamNonBlocking);
    cudaMallocAsync(&data, BYTES, own);
    fill<<<1, N, 0, own>>>(data, 1);
    cudaFree(data); //~ stream-race
}

SCENARIO(pageable_copy_is_only_staged) {
    std::vector<int> host(1 << 18);
    int *data;
    Buffer sum;
    cudaStream_t own = stream(cudaStreamNonBlocking);
    cudaMemsetAsync(sum, 0, BYTES, own);
    cudaMalloc(&data, 4 << 18);
    cudaMemcpy(data, host.data(), 4 << 18, cudaMemcpyHostToDevice);
    add<<<1, N, 0, own>>>(sum, data + (1 << 18) - N); //~ stream-race
    cudaFree(data);
}

SCENARIO(exit_prints_nothing) {
    greet<<<1, 1>>>(); //~ lost-output
}

SCENARIO(dependent_launch_reads_before_it_waits) {
    Buffer data, copy;
    cudaLaunchConfig_t config = early(stream());
    fill<<<1, N, 0, config.stream>>>(data, 1);
    cudaLaunchKernelEx(&config, follow, copy.at, data.at, false); //~ stream-race
}

SCENARIO(dependent_launch_waits_first) {
    Buffer data, copy;
    cudaLaunchConfig_t config = early(stream());
    fill<<<1, N, 0, config.stream>>>(data, 1);
    OK(cudaLaunchKernelEx(&config, follow, copy.at, data.at, true));
    EXPECT(copy.first() == 1);
}

SCENARIO(large_launch_races_with_a_stream_made_later) {
    int *data;
    cudaMalloc(&data, 4 << 18);
    fill_all<<<1024, 256>>>(data);
    cudaMemsetAsync(data, 0, 4, stream(cudaStreamNonBlocking)); //~ stream-race
    cudaFree(data);
}

SCENARIO(first_of_many_accesses_is_remembered) {
    int *data;
    cudaStream_t a = stream(), b = stream();
    cudaMalloc(&data, 2000 * 2 * BYTES);
    for (int part = 0; part < 2000; part++) fill<<<1, N, 0, a>>>(data + part * 2 * N, 1);
    fill<<<1, N, 0, b>>>(data + N, 2);
    fill<<<1, N, 0, b>>>(data, 2); //~ stream-race
    cudaFree(data);
}

SCENARIO(early_read_follows_many_harmless_ones) {
    volatile int *data = managed(2 * BYTES);
    fill<<<1, N>>>((int *)data, 1);
    for (int round = 0; round < 25000; round++) data[N] = round;
    data[N] = data[0]; //~ stream-race
    cudaFree((int *)data);
}

SCENARIO(protected_page_survives_blocked_signals_and_system_calls) {
    int *data = managed(2 * BYTES);
    char *path = strcpy((char *)(data + N), "/dev/null");
    sigset_t all;
    sigfillset(&all), sigprocmask(SIG_BLOCK, &all, nullptr);
    fill<<<1, N>>>(data, 1);
    signal(SIGSEGV, _exit);
    EXPECT(open(path, O_RDONLY) >= 0 && path[0] == '/');
    OK(cudaFree(data));
}

SCENARIO(blocking_launches_are_waits) {
    setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
    int *data = managed();
    fill<<<1, N>>>(data, 1);
    EXPECT(data[0] == 1);
    OK(cudaFree(data));
}

SCENARIO(call_during_exit_finds_cuda_gone) {
    atexit([] { cudaMemset(nullptr, 0, 0); }); //~ api-error
    Buffer data;
}
