// A layer that stands in for a GPU short of registers. Of the counting kernels, that of `collatz`
// allows only small work-groups, and that of `branches` cannot be launched at all.
#include "opencl/api.h"
#include "program.h"
#include <CL/cl_layer.h>

static const cl_icd_dispatch *driver;

static int is_named(cl_kernel kernel, const char *wanted) {
    char name[256] = "";
    driver->clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    return !strcmp(name, wanted);
}

static cl_int query(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name,
                    size_t room, void *value, size_t *size) {
    cl_int status = driver->clGetKernelWorkGroupInfo(kernel, device, name, room, value, size);
    if (value && name == CL_KERNEL_WORK_GROUP_SIZE && is_named(kernel, "gprec_k_collatz")) *(size_t *)value = 32;
    return status;
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                     const size_t *offset, const size_t *global, const size_t *local, cl_uint waits,
                     const cl_event *wait_list, cl_event *event) {
    if (is_named(kernel, "gprec_k_branches")) return CL_OUT_OF_RESOURCES;
    return driver->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits, wait_list, event);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t room, void *value, size_t *size) {
    if (value) *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    return name == CL_LAYER_API_VERSION ? CL_SUCCESS : CL_INVALID_VALUE;
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *below, cl_uint *own_entries,
                   const cl_icd_dispatch **own) {
    static const cl_icd_dispatch table = {.clGetKernelWorkGroupInfo = query, .clEnqueueNDRangeKernel = launch};
    driver = below;
    *own_entries = sizeof table / sizeof(void *);
    *own = &table;
    return CL_SUCCESS;
}
