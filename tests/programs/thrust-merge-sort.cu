// A sort with a comparator is CUB's merge sort, whose kernels are programmatic dependent launches.
#include <cstdio>
#include <thrust/device_vector.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

struct Descending {
    __device__ bool operator()(int a, int b) const { return a > b; }
};

int main() {
    thrust::device_vector<int> values(20000);
    thrust::sequence(values.begin(), values.end());
    thrust::sort(values.begin(), values.end(), Descending());
    printf("%d %d\n", int(values.front()), int(values.back()));
}
