// A value that grows for a thousand steps, until it overflows and the next step makes a NaN of it.
#include <cstdio>

__global__ void grow(float *values) {
    float value = values[threadIdx.x];
    values[threadIdx.x] = value * 2.09f - value;  //~ invalid-number
}

int main() {
    float *values, start[32];
    for (float &value : start) value = 1;
    cudaMalloc(&values, sizeof start);
    cudaMemcpy(values, start, sizeof start, cudaMemcpyHostToDevice);
    for (int step = 0; step < 1500; step++) grow<<<1, 32>>>(values);
    cudaMemcpy(start, values, sizeof start, cudaMemcpyDeviceToHost);
    printf("%f\n", start[0]);
    cudaFree(values);
}
