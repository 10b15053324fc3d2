// Graphs that run their one kernel five times, though the host launches them once.
#include <string>

#include "program.h"

#define OK(call) REQUIRE((call) == cudaSuccess)

constexpr int TURNS = 5;

__global__ void loop(int *counter, cudaGraphConditionalHandle goes_on) {
    cudaGraphSetConditional(goes_on, ++*counter < TURNS);
}

__global__ void relaunch(int *counter) {
    if (++*counter < TURNS) cudaGraphLaunch(cudaGetCurrentGraphExec(), cudaStreamGraphTailLaunch);
}

static void add_kernel(cudaGraph_t graph, void *kernel, void **arguments) {
    cudaGraphNode_t node;
    cudaKernelNodeParams launch = {kernel, dim3(1), dim3(1), 0, arguments, nullptr};
    OK(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &launch));
}

int main(int, char **argv) {
    bool is_loop = std::string(argv[1]) == "loop";
    int *counter, value;
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    cudaGraphConditionalHandle goes_on;
    void *arguments[] = {&counter, &goes_on};
    OK(cudaMalloc(&counter, sizeof *counter));
    OK(cudaMemset(counter, 0, sizeof *counter));
    OK(cudaStreamCreate(&stream));
    OK(cudaGraphCreate(&graph, 0));
    if (is_loop) {
        OK(cudaGraphConditionalHandleCreate(&goes_on, graph, 1, cudaGraphCondAssignDefault));
        cudaGraphNode_t node;
        cudaGraphNodeParams conditional = {cudaGraphNodeTypeConditional};
        conditional.conditional.handle = goes_on;
        conditional.conditional.type = cudaGraphCondTypeWhile;
        conditional.conditional.size = 1;
        OK(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &conditional));
        add_kernel(conditional.conditional.phGraph_out[0], (void *)loop, arguments);
    } else {
        add_kernel(graph, (void *)relaunch, arguments);
    }
    OK(cudaGraphInstantiate(&instance, graph, is_loop ? 0 : cudaGraphInstantiateFlagDeviceLaunch));
    OK(cudaGraphUpload(instance, stream));
    OK(cudaGraphLaunch(instance, stream));
    OK(cudaStreamSynchronize(stream));
    OK(cudaMemcpy(&value, counter, sizeof value, cudaMemcpyDeviceToHost));
    say("counter", value);
}
