// says: a product of matrices overflows half precision
#include <mma.h>
using namespace nvcuda::wmma;
__global__ void square(half *out) {
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, col_major> b;
    fragment<accumulator, 16, 16, 16, half> c;
    fill_fragment(a, 100), fill_fragment(b, 100), fill_fragment(c, 0);
    mma_sync(c, a, b, c); //~ invalid-number cause
    store_matrix_sync(out, c, 16, mem_row_major);
}
int main() {
    half *out, host[256];
    cudaMalloc(&out, sizeof host);
    square<<<1, 32>>>(out);
    cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
    cudaFree(out);
}
