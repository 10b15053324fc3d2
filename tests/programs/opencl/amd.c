// Programs for the AMD test driver. A launch of `bump` is 10 waves, and one of `drop` 1,000.
#include <pthread.h>
#include <unistd.h>

#include "opencl/common.h"

static struct bench b;
static cl_kernel drop;

static void set_up(void) {
    b = open_bench();
    drop = new_kernel(&b, b.program, "drop");
}

static void run(cl_command_queue queue, cl_kernel kernel, cl_event after, cl_event *out) {
    size_t items = kernel == drop ? 64000 : 640;
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, !!after, after ? &after : NULL, out));
}

static void say_references(void) {
    cl_uint count;
    OK(clGetCommandQueueInfo(b.queue, CL_QUEUE_REFERENCE_COUNT, sizeof count, &count, NULL));
    say("queue_references", count);
    OK(clGetContextInfo(b.context, CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, NULL));
    say("context_references", count);
}

// Six launches of each kernel in turn, with two that the driver refuses.
static void one_queue(ARGS) {
    set_up();
    for (int i = 0; i < 12; i++) run(b.queue, i % 2 ? drop : b.bump, NULL, NULL);
    say("bad_size", clEnqueueNDRangeKernel(b.queue, drop, 4, NULL, ONE, ONE, NO_EVENTS));
    say("bad_list", clEnqueueNDRangeKernel(b.queue, drop, 1, NULL, ONE, ONE, 1, NULL, NULL));
    OK(clFinish(b.queue));
    say_references();
}

// The launches of one kernel grow from 1 wave to 5. The program ends as soon as the last has.
static void growing(ARGS) {
    set_up();
    cl_event last;
    for (size_t items = 64; items <= 320; items += 64)
        OK(clEnqueueNDRangeKernel(b.queue, b.bump, 1, NULL, &items, NULL, 0, NULL, &last));
    OK(clWaitForEvents(1, &last));
    _exit(0);
}

static void *twenty(void *kernel) {
    cl_command_queue queue = new_queue(&b, 0);
    for (int i = 0; i < 20; i++) run(queue, kernel, NULL, NULL);
    OK(clFinish(queue));
    return NULL;
}

// Twenty launches of each kernel, from a thread and a queue each.
static void two_queues(ARGS) {
    set_up();
    pthread_t other;
    REQUIRE(!pthread_create(&other, NULL, twenty, drop));
    twenty(b.bump);
    pthread_join(other, NULL);
}

// gated STATUS QUEUES: `bump` waits for a user event, which gets its status only later. With two
// queues, that is after a `drop` on the other has ended. One more `drop` follows.
static void gated(ARGS) {
    set_up();
    cl_event gate = clCreateUserEvent(b.context, NULL);
    run(b.queue, b.bump, gate, NULL);
    if (atoi(args[1]) == 2) {
        cl_command_queue other = new_queue(&b, 0);
        run(other, drop, NULL, NULL);
        OK(clFinish(other));
    }
    OK(clSetUserEventStatus(gate, atoi(args[0])));
    OK(clFinish(b.queue));
    run(b.queue, drop, NULL, NULL);
    OK(clFinish(b.queue));
}

// Each kernel runs on a queue that is released at once. On AMD's driver that waits for the kernel.
static void released(ARGS) {
    set_up();
    for (int i = 0; i < 6; i++) {
        cl_command_queue queue = new_queue(&b, 0);
        cl_event kernel;
        cl_int status;
        run(queue, i % 2 ? drop : b.bump, NULL, &kernel);
        OK(clReleaseCommandQueue(queue));
        OK(clGetEventInfo(kernel, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
        say("status", status);
    }
    say_references();
}

// sets VARIABLE VALUE: the program changes its environment before it runs as `growing`.
static void sets(ARGS) {
    setenv(args[0], args[1], 1);
    growing(NULL);
}

#define AMD(type, name, ...) type (*name)(__VA_ARGS__) = clGetExtensionFunctionAddressForPlatform(b.platform, "cl" #name "AMD")

// Uses the extension wrongly, with nine events of a block that counts eight.
static void misuses(ARGS) {
    set_up();
    AMD(void *, CreatePerfCounter, cl_device_id, cl_ulong *, cl_int *);
    AMD(cl_int, ReleasePerfCounter, void *);
    AMD(cl_int, EnqueueBeginPerfCounter, cl_command_queue, cl_uint, void **, cl_uint, cl_event *, cl_event *);
    AMD(cl_int, EnqueueEndPerfCounter, cl_command_queue, cl_uint, void **, cl_uint, cl_event *, cl_event *);
    AMD(cl_int, GetPerfCounterInfo, void *, cl_uint, size_t, void *, size_t *);
    cl_int status = 1;
    cl_ulong value;
    void *counters[9];
    REQUIRE(!CreatePerfCounter(b.device, NULL, &status) && status == 1);
    REQUIRE(!CreatePerfCounter(b.device, (cl_ulong[]){6, 0, 0}, &status) && status == 1);
    REQUIRE(!CreatePerfCounter(NULL, (cl_ulong[]){0}, &status) && status == CL_INVALID_DEVICE);
    for (int i = 0; i < 9; i++) REQUIRE(counters[i] = CreatePerfCounter(b.device, (cl_ulong[]){3, 14, 5, 10 + i, 0}, NULL));
    REQUIRE(ReleasePerfCounter(NULL) == CL_INVALID_OPERATION);
    REQUIRE(GetPerfCounterInfo(counters[0], 1, sizeof value, &value, NULL) == CL_INVALID_OPERATION);
    REQUIRE(EnqueueBeginPerfCounter(NULL, 1, counters, NO_EVENTS) == CL_INVALID_COMMAND_QUEUE);
    REQUIRE(EnqueueBeginPerfCounter(b.queue, 0, counters, NO_EVENTS) == CL_INVALID_OPERATION);
    REQUIRE(EnqueueEndPerfCounter(b.queue, 1, NULL, NO_EVENTS) == CL_INVALID_OPERATION);
    REQUIRE(EnqueueEndPerfCounter(b.queue, 1, counters, 1, NULL, NULL) == CL_INVALID_EVENT_WAIT_LIST);

    cl_event begun;
    OK(EnqueueBeginPerfCounter(b.queue, 9, counters, 0, NULL, &begun));
    clWaitForEvents(1, &begun);
    OK(clGetEventInfo(begun, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    say("begin", status);
    REQUIRE(GetPerfCounterInfo(counters[0], 6, sizeof value, &value, NULL) == CL_INVALID_VALUE);
    run(b.queue, b.bump, NULL, NULL);
    OK(EnqueueEndPerfCounter(b.queue, 9, counters, NO_EVENTS));
    OK(clFinish(b.queue));
    for (int i = 0; i < 9; i++) {
        OK(GetPerfCounterInfo(counters[i], 2, sizeof value, &value, NULL));
        say("value", value);
        OK(ReleasePerfCounter(counters[i]));
    }
}

CASES(CASE(one_queue), CASE(growing), CASE(two_queues), CASE(gated), CASE(released), CASE(sets), CASE(misuses))
