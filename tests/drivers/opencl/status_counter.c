// A layer below gprec's, which prints a line whenever the main thread asks for an event's status.
#include <unistd.h>

#include "opencl/api.h"
#include "program.h"
#include <CL/cl_layer.h>

static __typeof__(&clGetEventInfo) next;

static cl_int query(cl_event event, cl_event_info name, size_t room, void *value, size_t *size) {
    if (name == CL_EVENT_COMMAND_EXECUTION_STATUS && gettid() == getpid()) say("status_query", 1);
    return next(event, name, room, value, size);
}

cl_int clGetLayerInfo(cl_layer_info name, size_t room, void *value, size_t *size) {
    if (name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
    if (value) *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    if (size) *size = sizeof(cl_layer_api_version);
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *below, cl_uint *own_entries,
                   const cl_icd_dispatch **own) {
    static const cl_icd_dispatch table = {.clGetEventInfo = query};
    next = below->clGetEventInfo;
    *own_entries = sizeof table / sizeof(void *);
    *own = &table;
    return CL_SUCCESS;
}
