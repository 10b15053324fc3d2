// Prints what a program could notice of a profiler. The output must not depend on there being one.
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>

#include "opencl/common.h"

static void describe_queue(const struct bench *b, cl_command_queue queue) {
    cl_command_queue_properties bits;
    cl_queue_properties list[8];
    size_t size = 0;
    OK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof bits, &bits, NULL));
    say("properties", bits);
    say("list_size_status", clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, 0, NULL, &size));
    say("list_size", size);
    say("list_status", clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, size, list, NULL));
    for (size_t i = 0; i < size / sizeof *list; i++) say("list_entry", list[i]);
    say("too_small", clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, 1, &bits, NULL));

    cl_event kernel, marker;
    launch(queue, b->bump, NULL, &kernel);
    OK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker));
    OK(clFinish(queue));
    cl_ulong time;
    say("profiling", clGetEventProfilingInfo(kernel, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
    say("marker", clGetEventProfilingInfo(marker, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
    OK(clReleaseCommandQueue(queue));
    say("released", clGetEventProfilingInfo(kernel, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
}

static void queue_properties(ARGS) {
    struct bench b = open_bench();
    const cl_queue_properties *lists[] = {
        NULL,
        (cl_queue_properties[]){0},
        (cl_queue_properties[]){CL_QUEUE_PROPERTIES, 0, 0},
        (cl_queue_properties[]){CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0},
        (cl_queue_properties[]){CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0},
    };
    describe_queue(&b, new_queue(&b, 0));
    describe_queue(&b, new_queue(&b, CL_QUEUE_PROFILING_ENABLE));
    for (size_t i = 0; i < COUNT(lists); i++)
        describe_queue(&b, clCreateCommandQueueWithProperties(b.context, b.device, lists[i], NULL));
    say("counter", read_counter(&b));
}

static void program_details(ARGS) {
    struct bench b = open_bench();
    cl_program program = new_program(&b, KERNELS, "-DUNUSED=1 -cl-mad-enable");
    cl_kernel kernel = new_kernel(&b, program, "bump");
    launch(b.queue, kernel, NULL, NULL);
    OK(clFinish(b.queue));

    char text[1024];
    cl_uint count;
    OK(clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL));
    say("arguments", count);
    OK(clGetProgramInfo(program, CL_PROGRAM_SOURCE, sizeof text, text, NULL));
    say("same_source", !strcmp(text, KERNELS));
    OK(clGetProgramBuildInfo(program, b.device, CL_PROGRAM_BUILD_OPTIONS, sizeof text, text, NULL));
    puts(text);

    size_t size;
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    unsigned char *binary = calloc(size, 1);
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    unsigned hash = 0;
    for (size_t i = 0; i < size; i++) hash = hash * 31 + binary[i];
    say("binary_hash", hash);

    const unsigned char *loaded = binary;
    program = clCreateProgramWithBinary(b.context, 1, &b.device, &size, &loaded, NULL, NULL);
    OK(clBuildProgram(program, 1, &b.device, NULL, NULL, NULL));
    launch(b.queue, new_kernel(&b, program, "bump"), NULL, NULL);
    say("counter", read_counter(&b));
}

static void error_codes(ARGS) {
    struct bench b = open_bench();
    cl_int status;
    int value;
    say("bad_index", clSetKernelArg(b.bump, 9, sizeof value, &value));
    say("bad_index", clSetKernelArg(b.bump, 8, sizeof value, &value));
    REQUIRE(!clCreateKernel(b.program, "absent", &status));
    say("no_name", status);
    REQUIRE(!clCreateBuffer(b.context, 0, 0, NULL, &status));
    say("no_size", status);
    say("no_size_no_status", !clCreateBuffer(b.context, 0, 0, NULL, NULL));
    REQUIRE(!clCreateCommandQueue(b.context, b.device, 1 << 20, &status));
    say("bad_bits", status);
    say("dimensions", clEnqueueNDRangeKernel(b.queue, b.bump, 1 << 20, NULL, ONE, ONE, NO_EVENTS));
    say("no_region", clEnqueueCopyBufferRect(b.queue, b.counter, b.counter, NULL, NULL, NULL, 0, 0, 0, 0, NO_EVENTS));

    cl_event untouched = (cl_event)&value;
    say("past_end", clEnqueueReadBuffer(b.queue, b.counter, CL_TRUE, 64, 4, &value, 0, NULL, &untouched));
    say("event_untouched", untouched == (cl_event)&value);
}

// For the test driver, which leaves errno alone but for clFlush, where it sets EXDEV.
static void keeps_errno(ARGS) {
    cl_device_id device = first_device(NULL);
    errno = EDOM;
    struct bench b = open_device(device);
    int changes = errno != EDOM;
    for (int i = 0; i < 200000; i++) {
        errno = EDOM;
        launch(b.queue, b.bump, NULL, NULL);
        if (i % 1000 == 0) OK(clFinish(b.queue));
        changes += errno != EDOM;
    }
    OK(clFlush(b.queue));
    changes += errno != EXDEV;
    OK(clFinish(b.queue));
    say("errno_changes", changes);
}

#define REFERENCES(getter, object, name) \
    ({ cl_uint count; OK(getter(object, name, sizeof count, &count, NULL)); count; })

// For the test driver, which keeps no references of its own.
static void reference_counts(ARGS) {
    struct bench b = open_bench();
    cl_event event;
    for (int i = 0; i < 100; i++) launch(b.queue, b.bump, NULL, NULL);
    launch(b.queue, b.bump, NULL, &event);
    OK(clFinish(b.queue));
    say("event", REFERENCES(clGetEventInfo, event, CL_EVENT_REFERENCE_COUNT));
    OK(clReleaseEvent(event));
    say("queue", REFERENCES(clGetCommandQueueInfo, b.queue, CL_QUEUE_REFERENCE_COUNT));
    say("kernel", REFERENCES(clGetKernelInfo, b.bump, CL_KERNEL_REFERENCE_COUNT));
    say("program", REFERENCES(clGetProgramInfo, b.program, CL_PROGRAM_REFERENCE_COUNT));
    say("buffer", REFERENCES(clGetMemObjectInfo, b.counter, CL_MEM_REFERENCE_COUNT));
    say("context", REFERENCES(clGetContextInfo, b.context, CL_CONTEXT_REFERENCE_COUNT));
}

static atomic_int destroyed;
static void buffer_destroyed(cl_mem buffer, void *unused) { destroyed++; }
static void context_destroyed(cl_context context, void *unused) { destroyed++; }

// Lets go of everything while launches are still to finish, and then makes no further call.
static void destructors(ARGS) {
    struct bench b = open_bench();
    OK(clSetMemObjectDestructorCallback(b.counter, buffer_destroyed, NULL));
    OK(clSetContextDestructorCallback(b.context, context_destroyed, NULL));
    for (int i = 0; i < 100; i++) launch(b.queue, b.bump, NULL, NULL);
    close_bench(&b);
    for (int tries = 0; destroyed < 2 && tries < 20000; tries++) sleep_ms(1);
    say("destroyed", destroyed);
}

// probes NAME...: says, for each platform, whether it has each function.
static void probes(ARGS) {
    cl_platform_id platforms[8];
    cl_uint count;
    OK(clGetPlatformIDs(COUNT(platforms), platforms, &count));
    for (; *args; args++) {
        int found = 0;
        for (cl_uint i = 0; i < count; i++)
            found += !!clGetExtensionFunctionAddressForPlatform(platforms[i], *args);
        say(*args, found);
        say("without_platform", !!clGetExtensionFunctionAddress(*args));
    }
}

// null_calls NAME...: calls each function once, with every argument zero.
static void null_calls(ARGS) {
    typedef cl_int (*widest)(long, long, long, long, long, long, long, long, long, long, long, long,
                             long, long);
    first_device(NULL);
    for (; *args; args++) {
        widest function = (widest)dlsym(RTLD_DEFAULT, *args);
        REQUIRE(function);
        cl_int result = function(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
        // One returns nothing, and one a context, whose address differs from run to run.
        say(*args, strcmp(*args, "clSVMFree") && strcmp(*args, "clCreateContextFromType") ? result : 0);
    }
}

// Leaks nothing, though the profiler has many objects to remember.
static void many_kernels(ARGS) {
    struct bench b = open_bench();
    cl_kernel kernels[200];
    for (size_t i = 0; i < COUNT(kernels); i++) kernels[i] = new_kernel(&b, b.program, "bump");
    for (size_t i = 0; i < COUNT(kernels); i++) launch(b.queue, kernels[i], NULL, NULL);
    OK(clFinish(b.queue));
    for (size_t i = 0; i < COUNT(kernels); i++) OK(clReleaseKernel(kernels[i]));
    close_bench(&b);
}

static void leave(int signal) { exit(0); }

static void exits_in_a_handler(ARGS) {
    struct bench b = open_bench();
    signal(SIGTERM, leave);
    launch(b.queue, b.bump, NULL, NULL);
    OK(clFlush(b.queue));
    exit(1);
}

CASES(CASE(queue_properties), CASE(program_details), CASE(error_codes), CASE(keeps_errno),
      CASE(reference_counts), CASE(destructors), CASE(probes), CASE(null_calls),
      CASE(exits_in_a_handler), CASE(many_kernels))
