// The shim of gpu.h, on CUDA's driver API.
#include <unistd.h>

#include "cuda/common.h"
#include "shim/gpu.h"

static struct bench b;

static CUstream stream(void) {
    OK(cuCtxSetCurrent(b.context));
    return b.stream;
}

void gpu_init(void) { b = open_bench(0); }
void gpu_close(void) { OK(cuDevicePrimaryCtxRelease(0)); }
void gpu_call(void) { OK(cuDriverGetVersion(&(int){0})); }
void gpu_launch(void) { launch(&b, b.bump, stream(), 1); }

void gpu_hang(void) {
    alarm(600); // Should the test be interrupted, this must not hold the GPU for ever.
    launch(&b, b.spin, stream(), 1);
    sleep_ms(1000); // CUDA's commands are timed within 200 ms of their end, not at a wait.
}

void gpu_close_gate(void) {
    stream();
    close_gate(&b);
}

void gpu_open_gate(void) { *b.gate = 1; }
void gpu_wait(void) { OK(cuStreamSynchronize(stream())); }

void gpu_wait_unseen(void) {
    while (cuStreamQuery(stream()) == CUDA_ERROR_NOT_READY) usleep(100);
}

int gpu_read(void) { return read_counter(&b); }

void *gpu_allocate(size_t bytes) {
    CUdeviceptr memory;
    stream();
    return cuMemAlloc(&memory, bytes) ? NULL : (void *)memory;
}

void gpu_free(void *memory) {
    stream();
    OK(cuMemFree((CUdeviceptr)memory));
}
