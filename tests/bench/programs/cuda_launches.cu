/* Launches a kernel that does next to nothing, and waits at the end. A program and a library. */

#include <stdlib.h>

__global__ void bump(int *counter) { atomicAdd(counter, 1); }

extern "C" void launch(int count) {
    static int *counter;
    static cudaStream_t stream;
    if (!counter && (cudaMalloc(&counter, sizeof *counter) || cudaStreamCreate(&stream))) abort();
    while (count--) bump<<<1, 1, 0, stream>>>(counter);
    if (cudaDeviceSynchronize() || cudaGetLastError()) abort();
}

int main(int, char **argv) { launch(atoi(argv[1])); }
