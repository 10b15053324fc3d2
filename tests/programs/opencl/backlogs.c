// Programs with many unfinished commands, and programs that learn indirectly that commands have ended.
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "opencl/common.h"

enum { LAUNCHES = 50, STUCK = 200 };

// A kernel with a buffer of its own, since PoCL runs kernels that share a buffer in turn.
static cl_kernel unrelated_kernel(struct bench b, const char *name) {
    b.counter = new_buffer(&b, 4);
    return new_kernel(&b, b.program, name);
}

static void add_stuck_launches(const struct bench *b, cl_command_queue queue, int count) {
    cl_event never = clCreateUserEvent(b->context, NULL);
    cl_kernel drop = unrelated_kernel(*b, "drop");
    for (int i = 0; i < count; i++) launch(queue, drop, never, NULL);
}

static void poll(cl_event event) {
    cl_int status;
    do OK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    while (status > CL_COMPLETE);
}

// killed_after HOW: launches `bump`, learns in that way that it has ended, and dies at once.
static void killed_after(ARGS) {
    struct bench b = open_bench();
    int is_buried = !strcmp(args[0], "buried");
    cl_command_queue queue = new_queue(&b, is_buried ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0);
    cl_command_queue middle = new_queue(&b, 0);
    cl_event events[LAUNCHES], marker, *last = &events[LAUNCHES - 1];
    int value;
    say("launches", LAUNCHES);
    if (is_buried) add_stuck_launches(&b, queue, STUCK);
    for (int i = 0; i < LAUNCHES; i++) launch(queue, b.bump, NULL, &events[i]);
    if (is_buried) add_stuck_launches(&b, queue, STUCK);
    OK(clFlush(queue));

    if (is_buried) OK(clWaitForEvents(LAUNCHES, events));
    if (!strcmp(args[0], "poll")) poll(*last);
    if (!strcmp(args[0], "read"))
        OK(clEnqueueReadBuffer(b.queue, b.counter, CL_TRUE, 0, sizeof value, &value, 1, last, NULL));
    if (!strcmp(args[0], "markers")) {
        OK(clEnqueueMarkerWithWaitList(middle, 1, last, &marker));
        OK(clFlush(middle));
        OK(clEnqueueBarrierWithWaitList(b.queue, 1, &marker, NULL));
        OK(clFinish(b.queue));
    }
    raise(SIGKILL);
}

// releases QUEUES EACH: with so many stuck launches, retains and releases 100 times, as the
// objects of a C++ or Python wrapper do.
static void releases(ARGS) {
    struct bench b = open_bench();
    cl_command_queue queue = NULL;
    for (int i = atoi(args[0]); i > 0; i--) {
        queue = new_queue(&b, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
        add_stuck_launches(&b, queue, atoi(args[1]));
    }
    for (int i = 0; i < 100; i++) {
        OK(clRetainContext(b.context));
        OK(clReleaseContext(b.context));
        OK(clRetainCommandQueue(queue));
        OK(clReleaseCommandQueue(queue));
    }
    raise(SIGKILL);
}

// killed_children COUNT: each leaves a launch unfinished. Then the parent waits for the test.
static void killed_children(ARGS) {
    struct bench b = open_bench();
    cl_event never = clCreateUserEvent(b.context, NULL);
    for (int i = atoi(args[0]); i > 0; i--) {
        if (fork() == 0) {
            launch(b.queue, b.bump, never, NULL);
            raise(SIGKILL);
        }
        wait(NULL);
    }
    say("ready", 1);
    await_test();
}

CASES(CASE(killed_after), CASE(releases), CASE(killed_children))
