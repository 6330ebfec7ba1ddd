// says: pass `values.data()`
#include <vector>

int main() {
    std::vector<float> values(100, 1.0f);
    float *device;
    cudaMalloc(&device, 100 * sizeof(float));
    cudaMemcpy(device, &values, 100 * sizeof(float), cudaMemcpyHostToDevice); //~ invalid-copy cause
    cudaFree(device);
}
