// SPIR-V modules really run, on the process's first OpenCL device, which must be a CPU that can
// use any of the host's memory. Every argument is a pointer.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>

// Each function is looked up once, since a look-up costs more under a profiler than a short kernel does.
#define CL(name) ({ static __typeof__(name) *found; found ?: (found = dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #name)); })

static cl_context cpu;
static cl_command_queue cpu_queue;

static void *build_spirv(const void *code, size_t size) {
    if (!cpu) {
        cl_platform_id platform;
        cl_device_id device;
        if (CL(clGetPlatformIDs)(1, &platform, NULL) || CL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL))
            FAIL("no OpenCL CPU to run SPIR-V on");
        cpu = CL(clCreateContext)(NULL, 1, &device, NULL, NULL, NULL);
        cpu_queue = CL(clCreateCommandQueueWithProperties)(cpu, device, NULL, NULL);
    }
    cl_program program = CL(clCreateProgramWithIL)(cpu, code, size, NULL);
    return program && !CL(clBuildProgram)(program, 0, NULL, NULL, NULL, NULL) ? program : NULL;
}

// How many arguments a kernel takes; 0 if there is no such kernel.
static uint32_t spirv_arguments(const module_t *module, const char *name) {
    cl_uint count = 0;
    cl_kernel kernel = CL(clCreateKernel)(module->program, name, NULL);
    if (kernel) CL(clGetKernelInfo)(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
    return count;
}

static void run_spirv(const command_t *command) {
    const kernel_t *given = &command->kernel;
    cl_kernel kernel = CL(clCreateKernel)(given->module->program, given->name, NULL);
    for (uint32_t i = 0; i < given->argument_count; i++) {
        if (!(given->given >> i & 1)) FAIL("%s was launched without its argument %u", given->name, i);
        CL(clSetKernelArgSVMPointer)(kernel, i, (void *)given->arguments[i]);
    }
    size_t global[3], local[3];
    for (int axis = 0; axis < 3; axis++) global[axis] = command->groups[axis] * (local[axis] = given->group[axis]);
    // The host's calls go on while a kernel runs.
    pthread_mutex_unlock(&lock);
    if (CL(clEnqueueNDRangeKernel)(cpu_queue, kernel, 3, NULL, global, local, 0, NULL, NULL) || CL(clFinish)(cpu_queue))
        FAIL("%s did not run", given->name);
    CL(clReleaseKernel)(kernel);
    pthread_mutex_lock(&lock);
}
