// Finds OpenCL at run time, as OpenCV and hashcat do: dlopener lazy|now.
#include <dlfcn.h>

#include "opencl/api.h"
#include "program.h"

#define CL(name) ((__typeof__(&name))dlsym(loader, #name))

int main(int argc, char **argv) {
    // A program may first look whether OpenCL is there already.
    say("present", dlsym(RTLD_DEFAULT, "clGetPlatformIDs") != NULL);
    void *loader = dlopen("libOpenCL.so.1", strcmp(argv[1], "lazy") ? RTLD_NOW | RTLD_GLOBAL : RTLD_LAZY);
    REQUIRE(loader);
    say("absent", dlsym(loader, "clNoSuchFunction") == NULL && dlerror() != NULL);
    say("no_error", CL(clFinish) != NULL && dlerror() == NULL);

    const char *text = "kernel void bump(global int *counter) { atomic_inc(counter); }";
    const size_t one = 1;
    int value = 0;
    cl_platform_id platform;
    cl_device_id device;
    REQUIRE(!CL(clGetPlatformIDs)(1, &platform, NULL));
    REQUIRE(!CL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = CL(clCreateContext)(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = CL(clCreateCommandQueue)(context, device, 0, NULL);
    cl_program program = CL(clCreateProgramWithSource)(context, 1, &text, NULL, NULL);
    REQUIRE(!CL(clBuildProgram)(program, 1, &device, NULL, NULL, NULL));
    cl_kernel bump = CL(clCreateKernel)(program, "bump", NULL);
    cl_mem counter = CL(clCreateBuffer)(context, CL_MEM_COPY_HOST_PTR, sizeof value, &value, NULL);
    REQUIRE(!CL(clSetKernelArg)(bump, 0, sizeof counter, &counter));
    for (int i = 0; i < 40; i++)
        REQUIRE(!CL(clEnqueueNDRangeKernel)(queue, bump, 1, NULL, &one, &one, 0, NULL, NULL));
    REQUIRE(!CL(clEnqueueReadBuffer)(queue, counter, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
    say("counter", value);
    return dlclose(loader);
}
