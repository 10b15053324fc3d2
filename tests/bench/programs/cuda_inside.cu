/* Prints what a launch takes, waits included, of a kernel that does next to nothing and of one
   that keeps the whole GPU busy with arithmetic. */

#include <stdio.h>
#include <stdlib.h>

#include <chrono>

using namespace std::chrono;

static const int BLOCK = 256, BLOCKS = 4096, TRIPS = 1000, BATCH = 4;

__global__ void churn(unsigned *out, int trips) {
    unsigned id = blockIdx.x * blockDim.x + threadIdx.x, state = id;
    for (int trip = 0; trip < trips; trip++) state = (state ^ state >> 7) * 1664525u + 1013904223u;
    out[id] = state;
}

static void batch(unsigned *out, int blocks, int trips, int launches) {
    while (launches--) churn<<<blocks, BLOCK>>>(out, trips);
    if (cudaDeviceSynchronize() || cudaGetLastError()) abort();
}

/* A launch can take 10 us or 100 ms, so the loop ends by the clock. */
static void measure(const char *name, unsigned *out, int blocks, int trips) {
    batch(out, blocks, trips, 1);
    long launches = 0;
    auto began = steady_clock::now();
    for (; steady_clock::now() - began < milliseconds(100); launches += BATCH)
        batch(out, blocks, trips, BATCH);
    printf("%s %ld\n", name, nanoseconds(steady_clock::now() - began).count() / launches);
}

int main() {
    unsigned *out;
    if (cudaMalloc(&out, BLOCKS * BLOCK * sizeof *out)) abort();
    measure("empty", out, 1, 0);
    measure("busy", out, BLOCKS, TRIPS);
}
