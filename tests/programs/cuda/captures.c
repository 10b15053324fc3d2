// Captures two launches into a graph, and replays that twice. It prints the three stacks.
#include "cuda/common.h"
#include "expect.h"

CUresult cuProfilerStart(void);

int main(void) {
    CUgraph graph;
    CUgraphExec instance;
    struct bench b = open_bench(0);
    OK(cuStreamBeginCapture(b.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    AT((expect(), launch(&b, b.bump, b.stream, 1)));
    AT((expect(), launch(&b, b.tile, b.stream, 1)));
    OK(cuStreamEndCapture(b.stream, &graph));
    OK(cuGraphInstantiate(&instance, graph, 0));
    OK(cuProfilerStart());
    AT(expect(); for (int i = 0; i < 2; i++) OK(cuGraphLaunch(instance, b.stream)));
    OK(cuStreamSynchronize(b.stream));
}
