// The shim of gpu.h, on OpenCL.
#include <stdatomic.h>
#include <unistd.h>

#include "opencl/common.h"
#include "shim/gpu.h"

static struct bench b;
static cl_event gate;

void gpu_init(void) { b = open_bench(); }
void gpu_close(void) { close_bench(&b); }

void gpu_call(void) {
    cl_uint count;
    OK(clGetKernelInfo(b.bump, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL));
}

void gpu_launch(void) { launch(b.queue, b.bump, gate, NULL); }

void gpu_hang(void) {
    alarm(600); // Should the test be interrupted, this must not hold a core for ever.
    launch(b.queue, new_kernel(&b, b.program, "spin"), NULL, NULL);
}

void gpu_close_gate(void) { REQUIRE(gate = clCreateUserEvent(b.context, NULL)); }

void gpu_open_gate(void) {
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clReleaseEvent(gate));
    gate = NULL;
}

void gpu_wait(void) { OK(clFinish(b.queue)); }

static void raise_flag(cl_event event, cl_int status, void *flag) { *(atomic_int *)flag = 1; }

void gpu_wait_unseen(void) {
    atomic_int done = 0;
    cl_event marker;
    OK(clEnqueueMarkerWithWaitList(b.queue, 0, NULL, &marker));
    OK(clSetEventCallback(marker, CL_COMPLETE, raise_flag, &done));
    OK(clFlush(b.queue));
    while (!done) usleep(100);
}

int gpu_read(void) { return read_counter(&b); }

void *gpu_allocate(size_t bytes) { return clCreateBuffer(b.context, 0, bytes, NULL, NULL); }
void gpu_free(void *memory) { OK(clReleaseMemObject(memory)); }
