// Builds a kernel on Intel's OpenCL driver, on which nothing executes without a GPU, and has the
// Level Zero test driver sample it as if it had run ten times.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>

#include "program.h"

enum { DEVICE_UUID = 0x106a, KERNEL_BINARY_GPU_ADDRESS = 0x10010 };

int main(void) {
    const char *source = "kernel void twice(global int *x) {\n    x[get_global_id(0)] *= 2;\n}\n";
    cl_platform_id platform;
    cl_device_id device;
    REQUIRE(!clGetPlatformIDs(1, &platform, NULL) && !clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL));
    // On a real machine, both drivers give a device the same UUID.
    unsigned char uuid[16];
    char digits[33];
    REQUIRE(!clGetDeviceInfo(device, DEVICE_UUID, sizeof uuid, uuid, NULL));
    for (int i = 0; i < 16; i++) sprintf(digits + 2 * i, "%02x", uuid[i]);
    setenv("TEST_ZE_UUID", digits, 1);
    cl_program program = clCreateProgramWithSource(clCreateContext(NULL, 1, &device, NULL, NULL, NULL), 1, &source, NULL, NULL);
    REQUIRE(!clBuildProgram(program, 1, &device, "-g", NULL, NULL));
    uint64_t base;
    REQUIRE(!clGetKernelInfo(clCreateKernel(program, "twice", NULL), KERNEL_BINARY_GPU_ADDRESS, sizeof base, &base, NULL));
    void *sampler = dlopen(getenv("ZE_ENABLE_ALT_DRIVERS"), RTLD_NOW | RTLD_NOLOAD);
    REQUIRE(sampler);
    void (*run)(uint64_t) = dlsym(sampler, "test_ze_run_kernel");
    for (int i = 0; i < 10; i++) run(base);
    return 0;
}
