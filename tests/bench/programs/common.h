/* What the benchmark's programs share: a kernel that does nothing, a clock, and their output. */

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(call)                                                         \
    do {                                                                    \
        cl_int failure = (call);                                            \
        if (failure != CL_SUCCESS) {                                        \
            fprintf(stderr, "%s:%d: error %d\n", __FILE__, __LINE__, failure); \
            exit(1);                                                        \
        }                                                                   \
    } while (0)

struct setup {
    cl_command_queue queue;
    cl_program program;
};

static inline cl_platform_id find_pocl(void) {
    cl_platform_id platforms[16];
    cl_uint count;
    CHECK(clGetPlatformIDs(16, platforms, &count));
    for (cl_uint i = 0; i < count && i < 16; i++) {
        char name[256];
        CHECK(clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL));
        if (strcmp(name, "Portable Computing Language") == 0) return platforms[i];
    }
    fputs("PoCL is not installed; run `make bench`\n", stderr);
    exit(1);
}

static inline struct setup set_up_with(const char *source) {
    cl_device_id device;
    cl_int error;
    struct setup setup;
    CHECK(clGetDeviceIDs(find_pocl(), CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &error);
    CHECK(error);
    setup.queue = clCreateCommandQueueWithProperties(context, device, NULL, &error);
    CHECK(error);
    setup.program = clCreateProgramWithSource(context, 1, &source, NULL, &error);
    CHECK(error);
    CHECK(clBuildProgram(setup.program, 1, &device, NULL, NULL, NULL));
    return setup;
}

static inline struct setup set_up(void) { return set_up_with("kernel void nothing(int unused) {}"); }

static inline cl_kernel new_kernel(struct setup setup) {
    cl_int error;
    cl_kernel kernel = clCreateKernel(setup.program, "nothing", &error);
    CHECK(error);
    return kernel;
}

static inline void set_argument(cl_kernel kernel, cl_int value) {
    CHECK(clSetKernelArg(kernel, 0, sizeof value, &value));
}

static inline void launch(cl_command_queue queue, cl_kernel kernel) {
    size_t one = 1;
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL));
}

static inline uint64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

/* Not from getrusage, which also counts the program that ran here before exec. */
static inline uint64_t peak_bytes(void) {
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    uint64_t kib;
    while (status && fgets(line, sizeof line, status))
        if (sscanf(line, "VmHWM: %" SCNu64, &kib) == 1) return fclose(status), kib * 1024;
    fputs("no VmHWM in /proc/self/status\n", stderr);
    exit(1);
}

static inline void print_figure(const char *name, uint64_t value) {
    printf("%s %" PRIu64 "\n", name, value);
}
