// Stands in for libcuda.so.1 where there is no NVIDIA GPU: two devices that share one queue, and
// know the kernels of programs/cuda/common.h by name.
#include <cupti.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tool.h"

struct CUgraph_st { struct command nodes[16]; int count; };

const struct tool *_Atomic test_tool;

static struct CUctx_st contexts[] = {{0}, {1}};
static __thread CUcontext current;
static __thread unsigned depth, correlation;
static _Atomic unsigned last_correlation, last_stream = 12;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct command *head, **tail = &head;

// A driver call inside a runtime call shares its correlation.
static struct call enter(int is_runtime, unsigned id, const void *parameters, const char *kernel) {
    if (!depth++) correlation = ++last_correlation;
    struct call call = {is_runtime, id, correlation, parameters, kernel, current};
    if (test_tool) test_tool->call(&call, NULL);
    return call;
}

static int leave(const struct call *call, int result) {
    if (test_tool) test_tool->call(call, &result);
    depth--;
    return result;
}

#define TRACED_AS(name, parameters, kernel, ...)                                      \
    struct call call = enter(0, CUPTI_DRIVER_TRACE_CBID_##name, parameters, kernel); \
    return leave(&call, (__VA_ARGS__))
#define TRACED(name, ...) TRACED_AS(name, NULL, NULL, __VA_ARGS__)

int test_advance(void) {
    pthread_mutex_lock(&lock);
    for (; head; head = head->next) {
        if (head->kind == GATE ? !*head->word : head->name && !strcmp(head->name, "spin")) break;
        head->start = real_time();
        if (head->kind == KERNEL) ++*head->word;
        while (real_time() < head->start + 1000) {}
        head->end = real_time();
    }
    int is_idle = !head;
    if (is_idle) tail = &head;
    pthread_mutex_unlock(&lock);
    return is_idle;
}

static CUresult submit(CUstream stream, struct command command) {
    if (stream && stream->capture) {
        stream->capture->nodes[stream->capture->count++] = command;
        return CUDA_SUCCESS;
    }
    command.device = current->device;
    command.stream = stream ? stream->id : FIRST_DEFAULT_STREAM + current->device;
    command.correlation = correlation;
    struct command *queued = memcpy(malloc(sizeof command), &command, sizeof command);
    if (test_tool && command.kind != GATE) test_tool->submitted(queued);
    pthread_mutex_lock(&lock);
    *tail = queued;
    tail = &queued->next;
    pthread_mutex_unlock(&lock);
    test_advance();
    return CUDA_SUCCESS;
}

static CUresult finish(void) {
    while (!test_advance()) usleep(20000);
    return CUDA_SUCCESS;
}

static void inject(void) {
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;
    int (*start)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
    if (start) start();
}

CUresult cuInit(unsigned flags) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    TRACED(cuInit, pthread_once(&once, inject));
}

CUresult cuDriverGetVersion(int *version) { TRACED(cuDriverGetVersion, *version = CUDA_VERSION, 0); }
CUresult cuDeviceGetCount(int *count) { return *count = 2, 0; }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) { return *bytes = 1 << 30, 0; }
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) { return *uuid = (CUuuid){{device}}, 0; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) { return *value = 1, 0; }

CUresult cuDeviceGetName(char *name, int room, CUdevice device) {
    TRACED(cuDeviceGetName, snprintf(name, room, "Test GPU"), 0);
}

CUresult cuGetErrorName(CUresult result, const char **name) {
    *name = result == 0 ? "CUDA_SUCCESS" : result == 1 ? "CUDA_ERROR_INVALID_VALUE" : NULL;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    *context = &contexts[device];
    if (test_tool) test_tool->created(*context, NULL);
    return 0;
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) { return 0; }
CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return 0; }
CUresult cuCtxSetCurrent(CUcontext context) { return current = context, 0; }
CUresult cuProfilerStart(void) { TRACED(cuProfilerStart, 0); }
CUresult cuProfilerStop(void) { TRACED(cuProfilerStop, 0); }
CUresult cuModuleLoadData(CUmodule *module, const void *image) { TRACED(cuModuleLoadData, 0); }

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    return *function = (CUfunction)strdup(name), 0;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    (*stream = calloc(1, sizeof **stream))->id = ++last_stream;
    if (test_tool) test_tool->created(current, *stream);
    return 0;
}

CUresult cuCtxSynchronize(void) { return finish(); }
CUresult cuStreamSynchronize(CUstream stream) { TRACED(cuStreamSynchronize, finish()); }
CUresult cuStreamQuery(CUstream stream) { TRACED(cuStreamQuery, test_advance() ? 0 : CUDA_ERROR_NOT_READY); }

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr word, cuuint32_t value, unsigned flags) {
    TRACED(cuStreamWaitValue32_v2, submit(stream, (struct command){GATE, .word = (int *)word}));
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    TRACED(cuMemAlloc_v2, *address = (CUdeviceptr)calloc(1, bytes), 0);
}

CUresult cuMemAllocHost(void **address, size_t bytes) { return *address = malloc(bytes), 0; }

static CUresult copy(enum command_kind kind, void *to, const void *from, size_t bytes) {
    submit(NULL, (struct command){kind, .bytes = bytes});
    finish();
    memcpy(to, from, bytes);
    return 0;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
    TRACED(cuMemcpyHtoD_v2, copy(TO_DEVICE, (void *)to, from, bytes));
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
    TRACED(cuMemcpyDtoH_v2, copy(TO_HOST, to, (void *)from, bytes));
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
    TRACED(cuMemcpyDtoD_v2, copy(ON_DEVICE, (void *)to, (void *)from, bytes));
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    memset((void *)to, value, bytes);
    TRACED(cuMemsetD8Async, submit(stream, (struct command){FILL, .bytes = bytes}));
}

static CUresult launch(const CUlaunchConfig *it, CUfunction function, void **arguments) {
    if (it->blockDimX > 1024) return CUDA_ERROR_INVALID_VALUE;
    const char *name = (const char *)function;
    return submit(it->hStream, (struct command){KERNEL, name,
                                                {it->gridDimX, it->gridDimY, it->gridDimZ},
                                                {it->blockDimX, it->blockDimY, it->blockDimZ},
                                                strstr(name, "tile") ? 1024 : 0, it->sharedMemBytes,
                                                .word = *(int **)arguments[0]});
}

CUresult cuLaunchKernel(CUfunction f, unsigned x, unsigned y, unsigned z, unsigned i, unsigned j,
                        unsigned k, unsigned shared, CUstream stream, void **arguments, void **extra) {
    cuLaunchKernel_params parameters = {f, x, y, z, i, j, k, shared, stream, arguments, extra};
    CUlaunchConfig config = {x, y, z, i, j, k, shared, stream};
    TRACED_AS(cuLaunchKernel, &parameters, (char *)f, launch(&config, f, arguments));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **arguments, void **extra) {
    cuLaunchKernelEx_params parameters = {config, f, arguments, extra};
    TRACED_AS(cuLaunchKernelEx, &parameters, (char *)f, launch(config, f, arguments));
}

// The one function of the runtime's, which is the driver's launch inside a call of its own.
int test_runtime_launch(CUfunction f, CUstream stream, void **arguments) {
    struct call call = enter(1, CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000, NULL, (char *)f);
    return leave(&call, cuLaunchKernel(f, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL));
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    TRACED(cuStreamBeginCapture_v2, stream->capture = calloc(1, sizeof *stream->capture), 0);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    TRACED(cuStreamEndCapture, *graph = stream->capture, stream->capture = NULL, 0);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    TRACED(cuStreamIsCapturing, *status = stream && stream->capture, 0);
}

CUresult cuGraphInstantiate(CUgraphExec *instance, CUgraph graph, unsigned long long flags) {
    return *instance = (CUgraphExec)graph, 0;
}

static CUresult launch_graph(CUgraph graph, CUstream stream) {
    for (int node = 0; node < graph->count; node++) {
        graph->nodes[node].graph = 2;
        submit(stream, graph->nodes[node]);
    }
    return 0;
}

CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream) {
    TRACED(cuGraphLaunch, launch_graph((CUgraph)instance, stream));
}
