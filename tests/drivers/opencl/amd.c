// The test driver as an AMD GPU: queues that honour wait lists, and the counters of amd_counters.h.
//
//   TEST_AMD_CHIP      its name (default gfx90a:xnack-)
//   TEST_AMD_BACK_END  pal, or by default ROCm's
//
// Every command takes a kernel's time. Commands move on whenever the driver is asked about one.
#include <pthread.h>
#include <stdio.h>

#include "driver.c"

enum kind { KERNEL, BEGIN, END, OTHER, USER };

typedef struct command {
    object event;
    enum kind kind;
    cl_int status;
    uint64_t waves;
    cl_uint waits, count;
    struct command *wait_list[8], *next;
    struct counter *counters[256];
} command;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static command *pending; // Of all queues, oldest first.

static const char *chip(void) { return getenv("TEST_AMD_CHIP") ?: "gfx90a:xnack-"; }
static cl_uint generation(void) { return chip()[3] == '1' ? 10 + chip()[4] - '0' : chip()[3] - '0'; }
static int is_pal(void) { return !strcmp(getenv("TEST_AMD_BACK_END") ?: "", "pal"); }

static cl_int enqueue(object *queue, command draft, cl_uint waits, command **wait_list, command **out);
#include "amd_counters.h"

// Returns whether the command, which is first in its queue, has ended.
static int step(command *self) {
    if (self->status == CL_QUEUED) {
        for (cl_uint i = 0; i < self->waits; i++)
            if (self->wait_list[i]->status > CL_COMPLETE) return 0;
        for (cl_uint i = 0; i < self->waits; i++)
            if (self->wait_list[i]->status < CL_COMPLETE)
                return self->status = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
        self->status = CL_RUNNING;
        self->event.start = host_ns();
        self->event.end = self->event.start + kernel_ns();
        if (self->kind == KERNEL) count_waves(self->waves / 2);
    }
    if (host_ns() < self->event.end) return 0;
    if (self->kind == KERNEL) count_waves(self->waves - self->waves / 2);
    self->status = self->kind == BEGIN ? run_begin(self) : self->kind == END ? run_end(self) : CL_COMPLETE;
    return 1;
}

// Returns whether a queue has commands left.
static int advance(object *queue) {
    int is_busy = 0;
    pthread_mutex_lock(&lock);
    for (command **link = &pending, *self; (self = *link);) {
        command *first = pending;
        while (first->event.parent != self->event.parent) first = first->next;
        if (first != self || !step(self)) {
            is_busy |= self->event.parent == queue;
            link = &self->next;
            continue;
        }
        *link = self->next;
        for (cl_uint i = 0; i < self->waits; i++) release(&self->wait_list[i]->event);
        for (cl_uint i = 0; i < self->count; i++) release_counter(self->counters[i]);
        release(&self->event);
    }
    pthread_mutex_unlock(&lock);
    return is_busy;
}

static command *new_command(object *parent, command draft) {
    command *self = malloc(sizeof *self);
    *self = draft;
    self->event = (object){&dispatch, 1, parent, .queued = host_ns(), .end = INT64_MAX};
    self->status = CL_QUEUED;
    retain(parent);
    return self;
}

static cl_int enqueue(object *queue, command draft, cl_uint waits, command **wait_list, command **out) {
    if (!waits != !wait_list) return CL_INVALID_EVENT_WAIT_LIST;
    for (cl_uint i = 0; i < waits; i++)
        if (!wait_list[i]) return CL_INVALID_EVENT_WAIT_LIST;
    command *self = new_command(queue, draft), **link = &pending;
    for (self->waits = 0; self->waits < waits; self->waits++)
        retain(&(self->wait_list[self->waits] = wait_list[self->waits])->event);
    for (cl_uint i = 0; i < self->count; i++) retain_counter(self->counters[i]);
    if (out) retain(&(*out = self)->event);
    pthread_mutex_lock(&lock);
    while (*link) link = &(*link)->next;
    *link = self;
    pthread_mutex_unlock(&lock);
    advance(NULL);
    return CL_SUCCESS;
}

static cl_int launch(object *queue, object *kernel, cl_uint dimensions, void *offset, size_t *global,
                     void *local, cl_uint waits, command **wait_list, command **out) {
    if (dimensions != 1) return CL_INVALID_WORK_DIMENSION;
    return enqueue(queue, (command){.kind = KERNEL, .waves = (*global + 63) / 64}, waits, wait_list, out);
}

static cl_int drain(object *queue) {
    while (advance(queue)) usleep(50);
    return CL_SUCCESS;
}

static cl_int read_zeros(object *queue, object *buffer, cl_bool blocking, size_t offset, size_t size,
                         void *to, cl_uint waits, command **wait_list, command **out) {
    memset(to, 0, size);
    return enqueue(queue, (command){.kind = OTHER}, waits, wait_list, out) ?: drain(queue);
}

static cl_int await(cl_uint count, command **events) {
    for (cl_uint i = 0; i < count; i++) {
        while (advance(NULL), events[i]->status > CL_COMPLETE) usleep(50);
        if (events[i]->status) return CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
    }
    return CL_SUCCESS;
}

static command *create_user_event(object *context, cl_int *status) {
    if (status) *status = CL_SUCCESS;
    return new_command(context, (command){.kind = USER});
}

static cl_int set_user_event(command *self, cl_int status) {
    self->status = status;
    return CL_SUCCESS;
}

QUERY(command_info) {
    command *it = (command *)self;
    advance(NULL);
    VALUE(CL_EVENT_COMMAND_EXECUTION_STATUS, cl_int, it->status);
    if (it->kind != USER) return event_info(self, name, room, to, size);
    VALUE(CL_EVENT_COMMAND_QUEUE, void *, NULL);
    VALUE(CL_EVENT_CONTEXT, void *, self->parent);
    return CL_INVALID_VALUE;
}

QUERY(amd_platform_info) {
    TEXT(CL_PLATFORM_NAME, "AMD Accelerated Parallel Processing");
    return platform_info(self, name, room, to, size);
}

QUERY(amd_device_info) {
    TEXT(CL_DEVICE_NAME, chip());
    TEXT(CL_DEVICE_EXTENSIONS, "cl_amd_device_attribute_query");
    VALUE(CL_DEVICE_GFXIP_MAJOR_AMD, cl_uint, generation());
    return device_info(self, name, room, to, size);
}

static void *amd_lookup(object *self, const char *name) {
    if (!strcmp(name, "clCreatePerfCounterAMD")) return create_counter;
    if (!strcmp(name, "clRetainPerfCounterAMD")) return retain_counter;
    if (!strcmp(name, "clReleasePerfCounterAMD")) return release_counter;
    if (!strcmp(name, "clEnqueueBeginPerfCounterAMD")) return enqueue_begin;
    if (!strcmp(name, "clEnqueueEndPerfCounterAMD")) return enqueue_end;
    if (!strcmp(name, "clGetPerfCounterInfoAMD")) return counter_info;
    return NULL;
}

__attribute__((constructor)) static void become_amd(void) {
    first_launch_ns = host_ns();
    dispatch.clGetPlatformInfo = (void *)amd_platform_info;
    dispatch.clGetDeviceInfo = (void *)amd_device_info;
    dispatch.clGetExtensionFunctionAddressForPlatform = (void *)amd_lookup;
    dispatch.clEnqueueNDRangeKernel = (void *)launch;
    dispatch.clEnqueueReadBuffer = (void *)read_zeros;
    dispatch.clFinish = (void *)drain;
    dispatch.clWaitForEvents = (void *)await;
    dispatch.clCreateUserEvent = (void *)create_user_event;
    dispatch.clSetUserEventStatus = (void *)set_user_event;
    dispatch.clGetEventInfo = (void *)command_info;
}

__attribute__((destructor)) static void check_for_leaks(void) {
    if (!pending && counters_alive) misuse("counters were never released");
}
