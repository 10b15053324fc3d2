// What is particular to CUDA: graphs, several devices, the profiler's switch and NVTX.
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <unistd.h>

#include "cuda/common.h"

CUresult cuProfilerStart(void), cuProfilerStop(void);

static struct bench b;

static void one_of_each(ARGS) {
    b = open_bench(0);
    do_one_of_each(&b);
}

// A graph of three launches runs five times. Two more run on another stream during its capture.
static void graph(ARGS) {
    CUgraph graph;
    CUgraphExec instance;
    CUstream other;
    b = open_bench(0);
    OK(cuStreamCreate(&other, CU_STREAM_DEFAULT));
    run(&b, 0);
    OK(cuStreamBeginCapture(b.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(&b, b.bump, b.stream, 3);
    launch(&b, b.bump, other, 2);
    sleep_ms(200); // A flush must not break a capture.
    OK(cuStreamEndCapture(b.stream, &graph));
    OK(cuGraphInstantiate(&instance, graph, 0));
    for (int i = 0; i < 5; i++) OK(cuGraphLaunch(instance, b.stream));
    say("counter", read_counter(&b));
}

// Device N gets N + 1 launches.
static void devices(ARGS) {
    int count;
    OK(cuInit(0));
    OK(cuDeviceGetCount(&count));
    for (int device = 0; device < count; device++) {
        b = open_bench(device);
        run(&b, device + 1);
    }
    say("devices", count);
}

// It waits neither before a start nor before a stop.
static void switches(ARGS) {
    b = open_bench(0);
    for (int round = 0; round < 2; round++) {
        launch(&b, b.tile, b.stream, 300);
        OK(cuProfilerStart());
        launch(&b, b.bump, b.stream, 20);
        OK(cuProfilerStop());
    }
    launch(&b, b.tile, b.stream, 300);
    say("counter", read_counter(&b));
}

static void *launch_four(void *range) {
    OK(cuCtxSetCurrent(b.context));
    launch(&b, b.bump, b.stream, 4);
    nvtxRangeEnd(*(nvtxRangeId_t *)range);
    return NULL;
}

static void ranges(ARGS) {
    nvtxRangePushA("main"); // Before CUDA starts, and never popped.
    b = open_bench(0);
    nvtxDomainHandle_t domain = nvtxDomainCreateA("solver");
    nvtxEventAttributes_t registered = {.version = NVTX_VERSION, .size = sizeof registered,
                                        .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                        .message.registered = nvtxDomainRegisterStringA(domain, "sweep")};
    for (int step = 0; step < 3; step++) {
        nvtxRangePushA("step");
        launch(&b, b.bump, b.stream, 10);
        nvtxDomainRangePushEx(domain, &registered);
        launch(&b, b.tile, b.stream, 1);
        nvtxRangePop(); // Each domain has its own stack.
        launch(&b, b.tile, b.stream, 1);
        nvtxDomainRangePop(domain);
        nvtxMarkA("tick");
    }
    nvtxRangeId_t range = nvtxRangeStartW(L"größe");
    pthread_t thread;
    OK(pthread_create(&thread, NULL, launch_four, &range));
    OK(pthread_join(thread, NULL));
    run(&b, 0);
}

// For the test driver only.
static void through_the_runtime(ARGS) {
    int (*launch)(CUfunction, CUstream, void **) = dlsym(RTLD_DEFAULT, "test_runtime_launch");
    b = open_bench(0);
    for (int i = 0; i < 10; i++) OK(launch(b.bump, b.stream, (void *[]){&b.counter}));
    run(&b, 1);
}

static void probes_for_cupti(ARGS) { say("found", dlsym(RTLD_DEFAULT, "cuptiSubscribe") != NULL); }

CASES(CASE(one_of_each), CASE(graph), CASE(devices), CASE(switches), CASE(ranges),
      CASE(through_the_runtime), CASE(probes_for_cupti))
