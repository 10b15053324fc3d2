// A layer that misbehaves towards the self-test's workload, as a faulty recorder or driver would.
//
//   TEST_FAULT         lies    the kernels' history and the events' starts are wrong, and a wait for an
//                              event returns at once
//                      stalls  the first launch after a write, and the opening of a gate, take long
//                      crashes, hangs  at the first launch
//                      hides   it hangs when the first platform is asked for its devices
//   TEST_FAULT_ALWAYS  if it is set, the fault shows also without recording
#include <unistd.h>

#include "opencl/api.h"
#include "program.h"
#include <CL/cl_layer.h>

enum { STALL_MS = 300, SHIFT_NS = 5000000, HISTORY = 1 };

static const cl_icd_dispatch *driver;
static int has_written;

static int is_fault(const char *name) {
    return !strcmp(getenv("TEST_FAULT"), name) && (getenv("GPREC_SESSION") || getenv("TEST_FAULT_ALWAYS"));
}

static cl_int get_devices(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *list, cl_uint *count) {
    cl_platform_id first;
    driver->clGetPlatformIDs(1, &first, NULL);
    while (is_fault("hides") && platform == first) pause();
    return driver->clGetDeviceIDs(platform, type, room, list, count);
}

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                     const size_t *global, const size_t *local, cl_uint waits, const cl_event *wait_list, cl_event *event) {
    if (is_fault("crashes")) fputs("the saboteur's last words\n", stderr), abort();
    while (is_fault("hangs")) pause();
    if (is_fault("stalls") && has_written) sleep_ms(STALL_MS);
    has_written = 0;
    return driver->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits, wait_list, event);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size,
                           const void *from, cl_uint waits, const cl_event *wait_list, cl_event *event) {
    has_written = 1;
    return driver->clEnqueueWriteBuffer(queue, buffer, blocking, offset, size, from, waits, wait_list, event);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset, size_t size, void *to,
                          cl_uint waits, const cl_event *wait_list, cl_event *event) {
    cl_int status = driver->clEnqueueReadBuffer(queue, buffer, blocking, offset, size, to, waits, wait_list, event);
    ((cl_uint *)to)[HISTORY] += is_fault("lies");
    return status;
}

static cl_int wait_for_events(cl_uint count, const cl_event *events) {
    return is_fault("lies") ? CL_SUCCESS : driver->clWaitForEvents(count, events);
}

static cl_int set_user_event(cl_event event, cl_int status) {
    if (is_fault("stalls")) sleep_ms(STALL_MS);
    return driver->clSetUserEventStatus(event, status);
}

// Each start that is read lies further back than the one before.
static cl_int read_time(cl_event event, cl_profiling_info name, size_t room, void *value, size_t *size) {
    static cl_ulong shift;
    cl_int status = driver->clGetEventProfilingInfo(event, name, room, value, size);
    if (is_fault("lies") && name == CL_PROFILING_COMMAND_START) *(cl_ulong *)value -= shift += SHIFT_NS;
    return status;
}

cl_int clGetLayerInfo(cl_layer_info name, size_t room, void *value, size_t *size) {
    if (value) *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    return name == CL_LAYER_API_VERSION ? CL_SUCCESS : CL_INVALID_VALUE;
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *below, cl_uint *own_entries, const cl_icd_dispatch **own) {
    static const cl_icd_dispatch table = {
        .clGetDeviceIDs = get_devices,       .clEnqueueNDRangeKernel = launch,
        .clEnqueueWriteBuffer = write_buffer, .clEnqueueReadBuffer = read_buffer,
        .clWaitForEvents = wait_for_events,  .clSetUserEventStatus = set_user_event,
        .clGetEventProfilingInfo = read_time};
    driver = below;
    *own_entries = sizeof table / sizeof(void *);
    *own = &table;
    return CL_SUCCESS;
}
