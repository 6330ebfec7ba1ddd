// nvcc: -DWIDTH=9
// The flag outweighs the default below, so the loop's bound is not what the source says.
#ifndef WIDTH
#define WIDTH 8
#endif

__global__ void fill_rows(int *cells) {
    int row = threadIdx.x;
    for (int column = 0; column < WIDTH; column++)
        cells[row * 8 + column] = 1; //~ out-of-bounds
}

int main() {
    int *cells;
    cudaMalloc(&cells, 4 * 8 * sizeof(int)); //~ cause
    fill_rows<<<1, 4>>>(cells);
    cudaFree(cells);
}
