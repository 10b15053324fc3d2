// The runtime's ways to allocate, each of which has to show in the driver's calls.
#include <cuda_runtime.h>

#include "events.h"

int main() {
    void *plain, *pitched, *managed, *pooled, *none;
    size_t pitch;
    cudaArray_t array;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    ALLOCATES("device", 1000, cudaMalloc(&plain, 1000));
    ALLOCATES("device", pitch * 30, cudaMallocPitch(&pitched, &pitch, 100, 30));
    ALLOCATES("managed", 3000, cudaMallocManaged(&managed, 3000));
    ALLOCATES("pooled", 4000, cudaMallocAsync(&pooled, 4000, 0));
    ALLOCATES("image", 64 * 32 * 4, cudaMallocArray(&array, &format, 64, 32));
    FAILS("device", TOO_MUCH, cudaMalloc(&none, TOO_MUCH));
    FREES("image", 64 * 32 * 4, cudaFreeArray(array));
    FREES("pooled", 4000, cudaFreeAsync(pooled, 0));
    FREES("managed", 3000, cudaFree(managed));
    FREES("device", pitch * 30, cudaFree(pitched));
    FREES("device", 1000, cudaDeviceReset());
}
