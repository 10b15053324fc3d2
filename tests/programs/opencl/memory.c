// Each way in which OpenCL allocates, shares and frees.
#include "events.h"
#include "opencl/common.h"

static cl_context new_context(void) {
    cl_device_id device = first_device(NULL);
    return clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
}

static void objects(ARGS) {
    cl_context context = new_context();
    cl_image_format format = {CL_RGBA, CL_UNORM_INT8};
    cl_mem buffer, parent, image;
    cl_int status;
    ALLOCATES("buffer", 1000, buffer = clCreateBuffer(context, 0, 1000, NULL, NULL));
    OK(clRetainMemObject(buffer));
    OK(clReleaseMemObject(buffer));
    ALLOCATES("buffer", 8192, parent = clCreateBufferWithProperties(context, NULL, 0, 8192, NULL, NULL));
    cl_mem part = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 4096}, NULL);
    cl_image_desc over = {CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = 64, .buffer = parent};
    cl_mem view = clCreateImage(context, 0, &format, &over, NULL, NULL);
    REQUIRE(part && view);
    OK(clReleaseMemObject(parent));
    OK(clReleaseMemObject(view));
    cl_image_desc plane = {CL_MEM_OBJECT_IMAGE2D, .image_width = 64, .image_height = 32};
    ALLOCATES("image", 64 * 32 * 4, image = clCreateImage(context, 0, &format, &plane, NULL, NULL));
    FAILS("buffer", TOO_MUCH, clCreateBuffer(context, 0, TOO_MUCH, NULL, &status));
    REQUIRE(status && !clCreateBuffer(context, 0, 0, NULL, NULL) && !clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 8, NULL, NULL));
    FREES("buffer", 8192, clReleaseMemObject(part));
    FREES("buffer", 1000, clReleaseMemObject(buffer));
    FREES("image", 64 * 32 * 4, clReleaseMemObject(image));
}

static void svm(ARGS) {
    cl_context context = new_context();
    cl_command_queue queue = clCreateCommandQueue(context, first_device(NULL), 0, NULL);
    void *first, *second;
    ALLOCATES("managed", 4096, first = clSVMAlloc(context, CL_MEM_READ_WRITE, 4096, 0));
    ALLOCATES("managed", 8192, second = clSVMAlloc(context, CL_MEM_READ_WRITE, 8192, 0));
    FAILS("managed", TOO_MUCH, clSVMAlloc(context, CL_MEM_READ_WRITE, TOO_MUCH, 0));
    FREES("managed", 4096, clSVMFree(context, first));
    FREES("managed", 8192, clEnqueueSVMFree(queue, 1, &second, NULL, NULL, NO_EVENTS));
    OK(clFinish(queue));
}

static void usm(ARGS) {
    cl_context context = new_context();
    cl_device_id device = first_device(NULL);
    cl_platform_id platform;
    OK(clGetPlatformIDs(1, &platform, NULL));
    EXTENSION(platform, clHostMemAllocINTEL);
    EXTENSION(platform, clDeviceMemAllocINTEL);
    EXTENSION(platform, clSharedMemAllocINTEL);
    EXTENSION(platform, clMemFreeINTEL);
    EXTENSION(platform, clMemBlockingFreeINTEL);
    void *own, *shared, *svm;
    OK(clMemFreeINTEL(context, clHostMemAllocINTEL(context, NULL, 500, 0, NULL)));
    ALLOCATES("device", 1000, own = clDeviceMemAllocINTEL(context, device, NULL, 1000, 0, NULL));
    ALLOCATES("managed", 2000, shared = clSharedMemAllocINTEL(context, NULL, NULL, 2000, 0, NULL));
    ALLOCATES("managed", 4096, svm = clSVMAlloc(context, CL_MEM_READ_WRITE, 4096, 0));
    OK(clReleaseMemObject(clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 4096, svm, NULL)));
    FREES("device", 1000, clMemFreeINTEL(context, own));
    FREES("managed", 2000, clMemBlockingFreeINTEL(context, shared));
}

CASES(CASE(objects), CASE(svm), CASE(usm))
