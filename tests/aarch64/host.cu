// Correct host code that takes each path of cuwhy's that depends on the processor.
#include <cfenv>
#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

__global__ void third(float *out, float one) { *out = one / 3; }

int main() {
    // The host's rounding mode must not reach the kernel.
    fesetround(FE_TOWARDZERO);
    char *shared;
    cudaMallocManaged(&shared, 3 * 4096);
    third<<<1, 1>>>((float *)shared, 1);
    third<<<1, 1>>>((float *)(shared + 4096 + 2048), 1);
    // These touch the pages of unfinished kernels but not their bytes, so cuwhy steps over each. One spans two pages.
    volatile long *across = (volatile long *)(shared + 4096 - 4);
    *across = 0x1122334455667788;
    memset(shared + 64, 7, 1024);
    printf("%lx %d\n", *across, shared[1000]);
    cudaDeviceSynchronize();
    printf("%a %d\n", *(float *)shared, fegetround() == FE_TOWARDZERO);
    cudaFree(shared);

    printf("%d\n", dlsym(RTLD_NEXT, "puts") != nullptr && dlsym(RTLD_DEFAULT, "no such name") == nullptr);
    fflush(stdout);
    // More words than there are registers for.
    if (fork() == 0) execl("/bin/echo", "echo", "1", "2", "3", "4", "5", "6", "7", "8", "9", nullptr), _exit(1);
    wait(nullptr);
}
