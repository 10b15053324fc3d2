// A context, a stream, a counter and three kernels, through the driver's API alone. The programs
// that use it need no nvcc, and run on a GPU and on the test driver alike.
#pragma once
#include <cuda.h>

#include "program.h"

#define OK(call) REQUIRE((call) == 0)

// `bump` adds one to its argument for each thread, `tile` does so through 1,024 bytes of shared
// memory, and `spin` runs for as long as its argument is not negative.
#define TILE "_Z4tileIfEvPi"
#define KERNEL(name, body)                                                                  \
    ".visible .entry " name "(.param .u64 word) {\n.reg .u64 address; .reg .s32 value;\n" \
    ".reg .pred again; ld.param.u64 address, [word];\n" body "\nret; }\n"
static const char ptx[] =
    ".version 7.0\n.target sm_52\n.address_size 64\n"
    KERNEL("bump", "red.global.add.s32 [address], 1;")
    KERNEL(TILE, ".shared .align 4 .b8 staged[1024]; st.volatile.shared.s32 [staged], 1;\n"
                 "ld.volatile.shared.s32 value, [staged]; red.global.add.s32 [address], value;")
    KERNEL("spin", "top: ld.volatile.global.s32 value, [address];\n"
                   "setp.ge.s32 again, value, 0; @again bra top;");

struct bench {
    CUcontext context;
    CUstream stream;
    int *counter; // On the host, so that setting it and reading it are no commands.
    volatile int *gate;
    CUmodule module;
    CUfunction bump, tile, spin;
};

static inline struct bench open_bench(CUdevice device) {
    struct bench b;
    OK(cuInit(0));
    // A thread that waits then sleeps, which is how the hazard programs see that it waits.
    OK(cuDevicePrimaryCtxSetFlags(device, CU_CTX_SCHED_BLOCKING_SYNC));
    OK(cuDevicePrimaryCtxRetain(&b.context, device));
    OK(cuCtxSetCurrent(b.context));
    OK(cuStreamCreate(&b.stream, CU_STREAM_DEFAULT));
    OK(cuMemAllocHost((void **)&b.counter, 2 * sizeof *b.counter));
    b.gate = b.counter + 1;
    *b.counter = 0;
    OK(cuModuleLoadData(&b.module, ptx));
    OK(cuModuleGetFunction(&b.bump, b.module, "bump"));
    OK(cuModuleGetFunction(&b.tile, b.module, TILE));
    OK(cuModuleGetFunction(&b.spin, b.module, "spin"));
    return b;
}

static inline void launch(struct bench *b, CUfunction kernel, CUstream stream, int times) {
    while (times--) OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&b->counter}, NULL));
}

static inline void run(struct bench *b, int launches) {
    launch(b, b->bump, b->stream, launches);
    OK(cuStreamSynchronize(b->stream));
}

static inline CUgraph capture_bumps(struct bench *b, int launches) {
    CUgraph graph;
    OK(cuStreamBeginCapture(b->stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(b, b->bump, b->stream, launches);
    OK(cuStreamEndCapture(b->stream, &graph));
    return graph;
}

// Holds up the stream's later commands until the gate is set to 1.
static inline void close_gate(struct bench *b) {
    *b->gate = 0;
    OK(cuStreamWaitValue32(b->stream, (CUdeviceptr)b->gate, 1, CU_STREAM_WAIT_VALUE_EQ));
}

static inline int read_counter(struct bench *b) {
    OK(cuCtxSynchronize());
    return *b->counter;
}

// A fill of 8,192 bytes; copies of 4,096 bytes to the device, 2,048 on it and 1,024 back; `tile` on
// two streams; a launch that fails; and a graph of a fill of 512 bytes and a `bump`.
static inline void do_one_of_each(struct bench *b) {
    static char host[4096];
    CUdeviceptr memory;
    void *arguments[] = {&memory};
    OK(cuMemAlloc(&memory, 8192));
    OK(cuMemsetD8Async(memory, 0, 8192, b->stream));
    OK(cuMemcpyHtoD(memory, host, 4096));
    OK(cuMemcpyDtoD(memory + 4096, memory, 2048));
    OK(cuMemcpyDtoH(host, memory, 1024));
    OK(cuLaunchKernel(b->tile, 4, 3, 2, 32, 2, 1, 2048, b->stream, arguments, NULL));
    OK(cuLaunchKernelEx(&(CUlaunchConfig){5, 1, 1, 8, 4, 2, 0, NULL}, b->tile, arguments, NULL));
    REQUIRE(cuLaunchKernel(b->bump, 1, 1, 1, 2048, 1, 1, 0, NULL, arguments, NULL) == CUDA_ERROR_INVALID_VALUE);
    CUgraph graph;
    CUgraphExec instance;
    OK(cuStreamBeginCapture(b->stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuMemsetD8Async(memory, 0, 512, b->stream));
    launch(b, b->bump, b->stream, 1);
    OK(cuStreamEndCapture(b->stream, &graph));
    OK(cuGraphInstantiate(&instance, graph, 0));
    OK(cuGraphLaunch(instance, b->stream));
    OK(cuStreamSynchronize(b->stream));
}
