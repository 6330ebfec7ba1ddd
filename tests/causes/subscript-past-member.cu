// says: past the end of the member `position`
struct Body { float position[3], mass; };
__device__ void drift(Body &body, int axes) {
    for (int axis = 0; axis <= axes; axis++) //~ cause
        body.position[axis] += 1; //~ out-of-bounds
}
__global__ void advance(Body *bodies, int axes) { drift(bodies[blockIdx.x * blockDim.x + threadIdx.x], axes); }
int main() {
    Body *bodies;
    cudaMalloc(&bodies, 6400 * sizeof(Body));
    cudaMemset(bodies, 0, 6400 * sizeof(Body));
    advance<<<100, 64>>>(bodies, 3);
    cudaFree(bodies);
}
