#include <cstdio>

__device__ int calls;

__device__ void put(int *to, int index, int value) {
    to[index] = value;  //~ out-of-bounds
    if (atomicAdd(&calls, 1) < 0) printf("never\n");
}
