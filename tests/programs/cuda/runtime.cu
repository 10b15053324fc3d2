// Programs on CUDA's runtime, which nvcc links statically.
#include <nvtx3/nvToolsExt.h>
#include <string>
#include <thread>

#include "program.h"

#define OK(call) REQUIRE((call) == cudaSuccess)

namespace demo {
template <class T> __global__ void bump(T *counter) { atomicAdd(counter, T(1)); }
}

__global__ void wait_for(long long nanoseconds) {
    long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < nanoseconds);
}

// Three steps, each of 100 bumps, a kernel that runs for 2 ms, and a graph of two bumps.
static void steps(int *counter) {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    OK(cudaStreamCreate(&stream));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < 2; i++) demo::bump<<<1, 1, 0, stream>>>(counter);
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&instance, graph, 0));
    for (int step = 0; step < 3; step++) {
        nvtxRangePushA("step");
        for (int i = 0; i < 100; i++) demo::bump<<<1, 1, 0, stream>>>(counter);
        nvtxRangePushA("slow part");
        wait_for<<<1, 1, 0, stream>>>(2000000);
        nvtxRangePop();
        OK(cudaGraphLaunch(instance, stream));
        nvtxRangePop();
        OK(cudaDeviceSynchronize());
    }
}

int main(int argc, char **argv) {
    std::string what = argv[1];
    int *counter, value;
    OK(cudaMalloc(&counter, sizeof *counter));
    OK(cudaMemset(counter, 0, sizeof *counter));
    if (what == "steps") steps(counter);
    for (int i = 0; what == "threads" && i < 4; i++) {
        std::thread([=] {
            demo::bump<<<1, 1, 0, cudaStreamPerThread>>>(counter);
            OK(cudaDeviceSynchronize());
        }).join();
    }
    if (what == "faults") {
        demo::bump<<<1, 1>>>((int *)nullptr);
        say("error", cudaDeviceSynchronize());
        return 0;
    }
    OK(cudaMemcpy(&value, counter, sizeof value, cudaMemcpyDeviceToHost));
    say("counter", value);
    OK(cudaDeviceSynchronize());
    OK(cudaDeviceReset());
}
