// Short forms of the OpenCL set-up that the test programs repeat. Any failure ends the process.
#pragma once
#include "api.h"
#include "program.h"

#define OK(call) REQUIRE((call) == CL_SUCCESS)
#define NO_EVENTS 0, NULL, NULL

// Declares a pointer, of the same name, to one of a platform's extension functions.
#define EXTENSION(platform, name)                                                       \
    name##_fn name = (name##_fn)clGetExtensionFunctionAddressForPlatform(platform, #name); \
    REQUIRE(name)

static const char KERNELS[] =
    "kernel void bump(global int *counter) { atomic_inc(counter); }\n"
    "kernel void drop(global int *counter) { atomic_dec(counter); }\n"
    "kernel void spin(volatile global int *counter) { while (*counter >= 0) {} }\n"
    "kernel void churn(volatile global int *counter) {\n"
    "    for (int i = 0; i < 1000000; i++) *counter;\n"
    "}\n";
static const size_t ONE[] = {1, 1, 1};

// One device, ready to launch the kernels above on its counter.
struct bench {
    cl_platform_id platform;
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    cl_program program;
    cl_mem counter;
    cl_kernel bump;
};

static inline cl_device_id first_device(cl_platform_id platform) {
    cl_device_id device;
    if (!platform) OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    return device;
}

static inline cl_command_queue new_queue(const struct bench *b, cl_command_queue_properties bits) {
    cl_command_queue queue = clCreateCommandQueue(b->context, b->device, bits, NULL);
    REQUIRE(queue);
    return queue;
}

static inline cl_mem new_buffer(const struct bench *b, size_t size) {
    cl_mem buffer = clCreateBuffer(b->context, CL_MEM_READ_WRITE, size, NULL, NULL);
    REQUIRE(buffer);
    return buffer;
}

static inline cl_program new_program(const struct bench *b, const char *text, const char *options) {
    cl_program program = clCreateProgramWithSource(b->context, 1, &text, NULL, NULL);
    OK(clBuildProgram(program, 1, &b->device, options, NULL, NULL));
    return program;
}

static inline cl_kernel new_kernel(const struct bench *b, cl_program program, const char *name) {
    cl_kernel kernel = clCreateKernel(program, name, NULL);
    OK(clSetKernelArg(kernel, 0, sizeof b->counter, &b->counter));
    return kernel;
}

static inline struct bench open_device(cl_device_id device) {
    struct bench b = {.device = device};
    int zero = 0;
    OK(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof b.platform, &b.platform, NULL));
    REQUIRE(b.context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL));
    b.queue = new_queue(&b, 0);
    b.program = new_program(&b, KERNELS, NULL);
    REQUIRE(b.counter = clCreateBuffer(b.context, CL_MEM_COPY_HOST_PTR, sizeof zero, &zero, NULL));
    b.bump = new_kernel(&b, b.program, "bump");
    return b;
}

static inline struct bench open_bench(void) { return open_device(first_device(NULL)); }

static inline void close_bench(const struct bench *b) {
    OK(clReleaseKernel(b->bump));
    OK(clReleaseMemObject(b->counter));
    OK(clReleaseProgram(b->program));
    OK(clReleaseCommandQueue(b->queue));
    OK(clReleaseContext(b->context));
}

// Launches one work-item, after `after` unless that is null.
static inline void launch(cl_command_queue queue, cl_kernel kernel, cl_event after, cl_event *out) {
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, ONE, ONE, !!after, after ? &after : NULL, out));
}

static inline int read_counter(const struct bench *b) {
    int value;
    OK(clEnqueueReadBuffer(b->queue, b->counter, CL_TRUE, 0, sizeof value, &value, NO_EVENTS));
    return value;
}

static inline cl_ulong timestamp(cl_event event, cl_profiling_info which) {
    cl_ulong value;
    OK(clGetEventProfilingInfo(event, which, sizeof value, &value, NULL));
    return value;
}
