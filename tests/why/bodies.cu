// A correct program with structs that are copied whole, a scoped enumeration and cooperative groups.
#include <cooperative_groups.h>

enum class Mode { Rest, Drift };
struct Place { float4 at; };
struct Body : Place { float4 speed; };

__device__ void add(float &y, const float &more) {
    y += more;
}

__global__ void advance(Body *bodies, float dt, Mode mode) {
    int i = cooperative_groups::this_thread_block().thread_rank();
    Body body = bodies[i];
    float2 step = {0, body.speed.y * dt};
    if (mode == Mode::Drift) add(body.at.y, step.y);
    bodies[i] = body;
}

__global__ void clip(const Body *bodies, float *out) {
    int i = threadIdx.x;
    float value = bodies[i].at.x;
    if (value > 4)
        out[i] = value;
    else
        out[i] = 0;
}

__global__ void twice(const Body *bodies, float *out, int n) {
    float sum = 0;
    for (int k = 0; k < 2 * n; k++)
        sum += bodies[k % n].at.x;
    *out = sum;
}

int main() {
    Body bodies[12], *d_bodies;
    for (int i = 0; i < 12; i++) bodies[i] = {{{1.f * i, 2, 3, 0}}, {0, 2.5f, 0, 0}};
    float *d_clipped, *d_twice;
    cudaMalloc(&d_bodies, sizeof bodies);
    cudaMalloc(&d_clipped, 12 * sizeof(float));
    cudaMalloc(&d_twice, sizeof(float));
    cudaMemcpy(d_bodies, bodies, sizeof bodies, cudaMemcpyHostToDevice);
    advance<<<1, 12>>>(d_bodies, 2, Mode::Drift);
    clip<<<1, 12>>>(d_bodies, d_clipped);
    twice<<<1, 1>>>(d_bodies, d_twice, 12);
    cudaFree(d_bodies), cudaFree(d_clipped), cudaFree(d_twice);
}
