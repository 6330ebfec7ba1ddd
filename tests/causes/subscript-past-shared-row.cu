// says: past the end of its row of `tile`
// says: that is where `tile[1][0]` lies
__global__ void slope(float *out) {
    __shared__ float tile[16][16];
    int x = threadIdx.x, y = threadIdx.y;
    tile[y][x] = x;
    __syncthreads();
    out[y * 16 + x] = y < 15 ? tile[y][x + 1] - tile[y][x] : 1.f; //~ out-of-bounds cause
}
int main() {
    float *out;
    cudaMalloc(&out, 1024);
    slope<<<1, dim3(16, 16)>>>(out);
    cudaFree(out);
}
