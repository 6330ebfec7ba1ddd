// says: write `32` for `16`
__global__ void bump(float *x, int cols) {
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    for (int c = lane; c < cols; c += 16) //~ cause
        x[warp * cols + c] += 1; //~ data-race
}

int main() {
    float *x;
    cudaMalloc(&x, 1024 * sizeof(float));
    cudaMemset(x, 0, 1024 * sizeof(float));
    bump<<<1, 128>>>(x, 256);
    cudaFree(x);
}
