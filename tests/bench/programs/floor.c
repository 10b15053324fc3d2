/* The floor: an OpenCL layer that does the least that any recorder must, and keeps nothing.
 *
 * For a call it reads the time-stamp counter twice and stores 32 bytes. For a launch it also asks
 * for an event, and after the next clFinish reads the event's four timestamps and releases it.
 * It serves the benchmark's programs only, and takes every shortcut that they allow: one thread,
 * one queue, no events of their own, and a ring that stays in the first-level cache.
 */

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <x86intrin.h>

enum { RING_RECORDS = 256, MAX_PENDING = 4096 };

static cl_icd_dispatch next, own;
static volatile uint64_t ring[RING_RECORDS][4];
static uint64_t records;
static cl_event pending[MAX_PENDING];
static size_t pending_count;

static inline void store(uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
    volatile uint64_t *record = ring[records++ % RING_RECORDS];
    record[0] = a, record[1] = b, record[2] = c, record[3] = d;
}

static cl_int set_kernel_arg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    uint64_t start = __rdtsc();
    cl_int result = next.clSetKernelArg(kernel, index, size, value);
    store(start, __rdtsc(), (uintptr_t)kernel, result);
    return result;
}

static cl_command_queue create_queue(cl_context context, cl_device_id device,
                                     const cl_queue_properties *asked, cl_int *error) {
    static const cl_queue_properties timed[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    if (asked) abort();
    return next.clCreateCommandQueueWithProperties(context, device, timed, error);
}

static cl_int enqueue(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                      const size_t *offset, const size_t *global, const size_t *local,
                      cl_uint waits, const cl_event *wait_list, cl_event *event) {
    if (event || pending_count == MAX_PENDING) abort();
    uint64_t start = __rdtsc();
    cl_int result = next.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local,
                                                waits, wait_list, &pending[pending_count++]);
    store(start, __rdtsc(), (uintptr_t)kernel, result);
    return result;
}

static cl_ulong timestamp(cl_event event, cl_profiling_info which) {
    cl_ulong ticks;
    if (next.clGetEventProfilingInfo(event, which, sizeof ticks, &ticks, NULL)) abort();
    return ticks;
}

static cl_int finish(cl_command_queue queue) {
    cl_int result = next.clFinish(queue);
    for (size_t i = 0; i < pending_count; i++) {
        store(timestamp(pending[i], CL_PROFILING_COMMAND_QUEUED),
              timestamp(pending[i], CL_PROFILING_COMMAND_SUBMIT),
              timestamp(pending[i], CL_PROFILING_COMMAND_START),
              timestamp(pending[i], CL_PROFILING_COMMAND_END));
        next.clReleaseEvent(pending[i]);
    }
    pending_count = 0;
    return result;
}

/* Shows that the loader did not ignore the layer. */
__attribute__((destructor)) static void print_records(void) {
    printf("floor_records %" PRIu64 "\n", records);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_returned) {
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (name != CL_LAYER_API_VERSION || (value && size < sizeof version)) return CL_INVALID_VALUE;
    if (value) memcpy(value, &version, sizeof version);
    if (size_returned) *size_returned = sizeof version;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *target, cl_uint *entries_returned,
                   const cl_icd_dispatch **dispatch) {
    const cl_uint known = sizeof own / sizeof(void *);
    *entries_returned = entries < known ? entries : known;
    memcpy(&next, target, *entries_returned * sizeof(void *));
    own = next;
    own.clSetKernelArg = set_kernel_arg;
    own.clCreateCommandQueueWithProperties = create_queue;
    own.clEnqueueNDRangeKernel = enqueue;
    own.clFinish = finish;
    *dispatch = &own;
    return CL_SUCCESS;
}
