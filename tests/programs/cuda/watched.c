// The ways in which programs reach the driver, which wrappers have to follow.
#include <dlfcn.h>
#include <pthread.h>

#include "cuda/common.h"

typedef __typeof__(cuLaunchKernel) *launcher;
typedef CUresult (*look_up_11)(const char *, void **, int, cuuint64_t);
typedef __typeof__(cuGetProcAddress_v2) *look_up_12;

CUresult cuLaunchKernel_ptsz(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                             CUstream, void **, void **);

static struct bench b;

static void *look_up(look_up_12 through, const char *name, int release, cuuint64_t flags) {
    void *address;
    OK(through(name, &address, release, flags, NULL));
    return address;
}

static void say_whether_cupti_is_loaded(void) {
    char line[4096];
    int is_loaded = 0;
    for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
        is_loaded |= strstr(line, "libcupti") != NULL;
    say("has_cupti", is_loaded);
}

// The Nth way launches N groups of 2 x 3 threads into the null stream. The last two mean the thread's
// own stream by that.
static void ways(ARGS) {
    b = open_bench(0);
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *through_11;
    look_up_11 old = dlsym(driver, "cuGetProcAddress");
    look_up_12 found = dlsym(driver, "cuGetProcAddress_v2");
    look_up_12 found_by_itself = look_up(found, "cuGetProcAddress", 12000, 0);
    OK(((look_up_11)look_up(found, "cuGetProcAddress", 11030, 0))("cuLaunchKernel", &through_11, 4000, 0));
    void *through_old;
    OK(old("cuLaunchKernel", &through_old, 11030, 0));
    launcher all[] = {cuLaunchKernel,
                      dlsym(driver, "cuLaunchKernel"),
                      dlsym(RTLD_DEFAULT, "cuLaunchKernel"),
                      through_old,
                      through_11,
                      look_up(cuGetProcAddress_v2, "cuLaunchKernel", 12000, 0),
                      look_up(found_by_itself, "cuLaunchKernel", 4000, CU_GET_PROC_ADDRESS_LEGACY_STREAM),
                      cuLaunchKernel_ptsz,
                      look_up(found, "cuLaunchKernel", 7000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)};
    for (size_t way = 0; way < COUNT(all); way++)
        OK(all[way](b.bump, way + 1, 1, 1, 2, 3, 1, 0, NULL, (void *[]){&b.counter}, NULL));
    say("counter", read_counter(&b));
    say("missing", look_up(found, "cuNoSuchFunction", 12000, 0) == NULL && !dlsym(driver, "cuNoSuchFunction"));
    // Asking again and again uses nothing up.
    for (int again = 0; again < 2000; again++) REQUIRE(look_up(found, "cuLaunchKernel", 12000, 0) == all[5]);
    if (args[0]) say_whether_cupti_is_loaded();
}

// Each of these handles may be the one that was freed before it.
static void reuses_handles(ARGS) {
    b = open_bench(0);
    run(&b, 1);
    OK(cuModuleUnload(b.module));
    OK(cuStreamDestroy(b.stream));
    OK(cuStreamCreate(&b.stream, CU_STREAM_DEFAULT));
    OK(cuModuleLoadData(&b.module, ptx));
    OK(cuModuleGetFunction(&b.tile, b.module, TILE));
    launch(&b, b.tile, b.stream, 2);
    CUlibrary library;
    CUkernel kernel;
    OK(cuLibraryLoadData(&library, ptx, NULL, NULL, 0, NULL, NULL, 0));
    OK(cuLibraryGetKernel(&kernel, library, "bump"));
    launch(&b, (CUfunction)kernel, b.stream, 4);
    say("counter", read_counter(&b));
}

// Only the test driver has these versions.
static void other_versions(ARGS) {
    b = open_bench(0);
    for (int is_extended = 0; is_extended < 2; is_extended++) {
        CUresult (*future)(long, ...) =
            look_up(cuGetProcAddress_v2, is_extended ? "cuLaunchKernelEx" : "cuLaunchKernel", 99000, 0);
        OK(future(1L, 2L, 3L, 4L, 5L, 6L, 7L, 8L, 9L, 10L, 11L, 12L, 13L, 14L));
    }
    size_t size = 64, failed = 0;
    CUresult (*batch_12)(void *, ...) = look_up(cuGetProcAddress_v2, "cuMemcpyBatchAsync", 12080, 0);
    CUresult (*batch_13)(void *, ...) = look_up(cuGetProcAddress_v2, "cuMemcpyBatchAsync", 13010, 0);
    OK(batch_12(NULL, NULL, &size, 1L, NULL, NULL, 0L, &failed, b.stream));
    OK(batch_13(NULL, NULL, &size, 1L, NULL, NULL, 0L, b.stream));
    say("failed", failed);
}

static _Atomic int is_over;

static void *launch_until_over(void *count) {
    OK(cuCtxSetCurrent(b.context));
    for (; !is_over; sleep_ms(1)) run(&b, 5), *(long *)count += 5;
    return NULL;
}

// Three threads launch, and a graph from before any window is replayed, until the test sends a line.
static void threads_and_a_graph(ARGS) {
    b = open_bench(0);
    CUgraphExec instance;
    OK(cuGraphInstantiate(&instance, capture_bumps(&b, 2), 0));
    pthread_t threads[3];
    long counts[3] = {0};
    for (int at = 0; at < 3; at++) OK(pthread_create(&threads[at], NULL, launch_until_over, &counts[at]));
    say("ready", 1);
    char order[16];
    int replays = 0;
    while (scanf("%15s", order) == 1) {
        OK(cuGraphLaunch(instance, b.stream));
        say("done", ++replays);
    }
    is_over = 1;
    for (int at = 0; at < 3; at++) OK(pthread_join(threads[at], NULL));
    say("launches", counts[0] + counts[1] + counts[2]);
    say("counter", read_counter(&b));
}

CASES(CASE(ways), CASE(reuses_handles), CASE(other_versions), CASE(threads_and_a_graph))
