// Two kernels, so that a line table has to be told from its neighbour's, and a called function.
extern "C" __global__ void chase(const int *next, int *out, int steps) {
    int at = threadIdx.x;
#pragma unroll 1
    for (int step = 0; step < steps; step++)
        at = next[at];
    out[threadIdx.x] = at;
}

__device__ __noinline__ float wave(float value) {
    return __sinf(value);
}

__global__ void ripple(float *values) {
    values[threadIdx.x] = wave(values[threadIdx.x]);
}
