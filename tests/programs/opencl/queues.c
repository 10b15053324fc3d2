// The ways in which OpenCL programs use queues, events, devices and kernels.
#include "opencl/common.h"

struct span {
    cl_ulong start, end;
};

static int by_start(const void *a, const void *b) {
    const struct span *left = a, *right = b;
    return (left->start > right->start) - (left->start < right->start);
}

// overlapping QUEUES: launches on four queues, or on one that is out of order, and says what its own
// events show.
static void overlapping(ARGS) {
    int queue_count = atoi(args[0]);
    cl_bitfield order = queue_count == 1 ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0;
    struct bench b = open_bench();
    cl_command_queue queues[4];
    cl_kernel kernels[4];
    cl_event events[200];
    struct span spans[COUNT(events)];
    for (int i = 0; i < 4; i++) {
        queues[i] = new_queue(&b, CL_QUEUE_PROFILING_ENABLE | order);
        b.counter = new_buffer(&b, 4); // PoCL would run kernels that share a buffer in turn.
        kernels[i] = new_kernel(&b, b.program, "churn");
    }
    for (size_t i = 0; i < COUNT(events); i++)
        launch(queues[i % queue_count], kernels[i % 4], NULL, &events[i]);
    OK(clWaitForEvents(COUNT(events), events));

    for (size_t i = 0; i < COUNT(events); i++) {
        spans[i].start = timestamp(events[i], CL_PROFILING_COMMAND_START);
        spans[i].end = timestamp(events[i], CL_PROFILING_COMMAND_END);
        say("duration_ns", spans[i].end - spans[i].start);
    }
    qsort(spans, COUNT(spans), sizeof *spans, by_start);
    cl_ulong busy = 0, covered = 0;
    for (size_t i = 0; i < COUNT(spans); i++) {
        if (spans[i].end <= covered) continue;
        busy += spans[i].end - (spans[i].start > covered ? spans[i].start : covered);
        covered = spans[i].end;
    }
    say("busy_ns", busy);
}

// The first launch never starts; the later ones pass it.
static void out_of_order(ARGS) {
    struct bench b = open_bench();
    cl_command_queue queue = new_queue(&b, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    launch(queue, new_kernel(&b, b.program, "drop"), clCreateUserEvent(b.context, NULL), NULL);
    cl_event events[50];
    for (size_t i = 0; i < COUNT(events); i++) launch(queue, b.bump, NULL, &events[i]);
    OK(clWaitForEvents(COUNT(events), events));
    say("counter", read_counter(&b));
}

// Each launch waits for the last one's event, which is then released, finished or not.
static void reused_events(ARGS) {
    struct bench b = open_bench();
    cl_event gate = clCreateUserEvent(b.context, NULL), event;
    launch(b.queue, b.bump, gate, &event);
    for (int i = 1; i < 500; i++) {
        cl_event previous = event;
        launch(b.queue, b.bump, previous, &event);
        OK(clReleaseEvent(previous));
        if (i == 100) OK(clSetUserEventStatus(gate, CL_COMPLETE));
    }
    say("counter", read_counter(&b));
}

// One launch is refused, and one is accepted but fails with the event that it waits for.
static void failures(ARGS) {
    struct bench b = open_bench();
    for (int i = 0; i < 5; i++) launch(b.queue, b.bump, NULL, NULL);
    say("refused", clEnqueueNDRangeKernel(b.queue, b.bump, 0, NULL, ONE, ONE, NO_EVENTS));
    OK(clFinish(b.queue));

    cl_event gate = clCreateUserEvent(b.context, NULL), doomed;
    launch(new_queue(&b, 0), new_kernel(&b, b.program, "drop"), gate, &doomed);
    OK(clSetUserEventStatus(gate, -1));
    say("wait", clWaitForEvents(1, &doomed));
    say("counter", read_counter(&b));
}

// The Nth of `devices` gets 10 * N launches.
static void use_each(const cl_device_id *devices, cl_uint count) {
    for (cl_uint i = 0; i < count; i++) {
        struct bench b = open_device(devices[i]);
        for (cl_uint n = 0; n < 10 * (i + 1); n++) launch(b.queue, b.bump, NULL, NULL);
        OK(clFinish(b.queue));
        say("launches", 10 * (i + 1));
    }
}

static void sub_devices(ARGS) {
    cl_device_partition_property equally[] = {CL_DEVICE_PARTITION_EQUALLY, 1, 0};
    cl_device_id parts[1024];
    cl_uint count;
    OK(clCreateSubDevices(first_device(NULL), equally, COUNT(parts), parts, &count));
    use_each(parts, count < 2 ? count : 2);
}

// Uses the platform that has a GPU last.
static void two_platforms(ARGS) {
    cl_platform_id platforms[2];
    cl_device_id devices[2];
    cl_uint count;
    OK(clGetPlatformIDs(2, platforms, &count));
    REQUIRE(count == 2);
    for (int i = 0; i < 2; i++) {
        cl_device_type type;
        cl_device_id device = first_device(platforms[i]);
        OK(clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL));
        devices[type == CL_DEVICE_TYPE_GPU] = device;
    }
    use_each(devices, 2);
}

// Releases each object as soon as it may, so that the driver hands out the same addresses again.
static void early_releases(ARGS) {
    for (int round = 0; round < 3; round++) {
        struct bench b = open_bench();
        for (int i = 0; i < 60; i++) {
            cl_command_queue queue = new_queue(&b, 0);
            cl_kernel kernel = new_kernel(&b, b.program, i % 3 ? "bump" : "drop");
            cl_event event, kept;
            launch(queue, kernel, NULL, &event);
            launch(queue, kernel, NULL, &kept);
            OK(clReleaseEvent(event));
            OK(clReleaseKernel(kernel));
            OK(clReleaseCommandQueue(queue));
            OK(clWaitForEvents(1, &kept));
            OK(clReleaseEvent(kept));
        }
        say("bumps", 80);
        say("drops", 40);
        say("counter", read_counter(&b));
        close_bench(&b);
    }
}

// Launches kernels that were made in every other way, and by the other launching calls.
static void native_work(void *unused) {}
static void kernel_origins(ARGS) {
    struct bench b = open_bench();
    cl_kernel all[4], clone = clCloneKernel(b.bump, NULL);
    OK(clCreateKernelsInProgram(b.program, COUNT(all), all, NULL));
    for (size_t i = 0; i < COUNT(all); i++) {
        char name[16];
        OK(clGetKernelInfo(all[i], CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL));
        OK(clSetKernelArg(all[i], 0, sizeof b.counter, &b.counter));
        if (!strcmp(name, "drop")) OK(clEnqueueTask(b.queue, all[i], NO_EVENTS));
    }
    for (int i = 0; i < 3; i++) launch(b.queue, clone, NULL, NULL);
    OK(clEnqueueNativeKernel(b.queue, native_work, NULL, 0, 0, NULL, NULL, NO_EVENTS));
    OK(clEnqueueBarrierWithWaitList(b.queue, NO_EVENTS));
    OK(clEnqueueMarkerWithWaitList(b.queue, NO_EVENTS));
    say("counter", read_counter(&b));
}

// Three different kernels named `tick`, of which the first is built twice.
static void namesakes(ARGS) {
    struct bench b = open_bench();
    const char *adds = "kernel void tick(global int *counter) { *counter += N; }";
    const char *subtracts = "kernel void tick(global int *counter) { *counter -= N; }";
    const struct { const char *text, *options; int launches; } builds[] = {
        {adds, "-DN=1", 1}, {adds, "-DN=2", 2}, {subtracts, "-DN=1", 3}, {adds, "-DN=1", 4}};
    for (size_t i = 0; i < COUNT(builds); i++) {
        cl_kernel kernel = new_kernel(&b, new_program(&b, builds[i].text, builds[i].options), "tick");
        for (int n = 0; n < builds[i].launches; n++) launch(b.queue, kernel, NULL, NULL);
    }
    say("counter", read_counter(&b));
}

// named NAME...: launches the Nth name N times. Only the test driver has kernels of any name.
static void named(ARGS) {
    struct bench b = open_bench();
    for (int i = 0; args[i]; i++) {
        cl_kernel kernel = new_kernel(&b, b.program, args[i]);
        for (int n = 0; n <= i; n++) launch(b.queue, kernel, NULL, NULL);
    }
    OK(clFinish(b.queue));
}

CASES(CASE(overlapping), CASE(out_of_order), CASE(reused_events), CASE(failures), CASE(sub_devices),
      CASE(two_platforms), CASE(early_releases), CASE(kernel_origins), CASE(namesakes), CASE(named))
