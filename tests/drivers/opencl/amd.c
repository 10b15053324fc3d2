// The test driver as an AMD GPU. Its queues work as those of ROCm/clr do, and amd_counters.h adds the
// counter extension. Each rule names the file and function of ROCm/clr that it follows.
//
//   TEST_AMD_CHIP        its name (default gfx90a:xnack-)
//   TEST_AMD_BACK_END    pal, or by default ROCm's
//   AMD_DIRECT_DISPATCH  1: commands are submitted by the thread that enqueues them, as in the real one
//
// What the real driver leaves undefined aborts the program here.
#include <pthread.h>
#include <stdio.h>

#include "driver.c"

enum { PCI_BUS = 0xc3 };
enum kind { KERNEL, BEGIN, END, READ, MARKER, USER };

typedef struct command {
    object event; // Its parent is null: an event does not retain its queue (command.cpp, Command::Command).
    struct queue *queue;
    object *context;
    enum kind kind;
    atomic_int status, is_notified;
    uint64_t waves;
    cl_uint waits, count;
    struct command *wait_list[8], *next, *next_in_batch;
    struct counter *counters[256];
    void (*callback)(struct command *, cl_int, void *);
    void *callback_data;
} command;

// A queue's memory stays after its release, so that a later use is caught.
typedef struct queue {
    object handle;   // Its `end` is when the GPU will have run all that was submitted.
    pthread_t thread;
    command *first, **last; // What its thread has yet to take.
    command *batch;         // What was submitted since the last marker.
    int is_released;
} queue;

// It guards every list and callback, and is never held during a wait or a callback.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
#define LOCKED(...) (pthread_mutex_lock(&lock), __VA_ARGS__, pthread_cond_broadcast(&changed), pthread_mutex_unlock(&lock))

static atomic_int commands_in_flight;

static const char *chip(void) { return getenv("TEST_AMD_CHIP") ?: "gfx90a:xnack-"; }
static cl_uint generation(void) { return chip()[3] == '1' ? 10 + chip()[4] - '0' : chip()[3] - '0'; }
static int is_pal(void) { return !strcmp(getenv("TEST_AMD_BACK_END") ?: "", "pal"); }

static void misuse(const char *what) {
    fprintf(stderr, "AMD test driver: %s\n", what);
    abort();
}

static queue *live(queue *self) {
    if (self->is_released) misuse("a queue was used after its release");
    return self;
}

static cl_int enqueue(queue *on, command draft, cl_uint waits, command **wait_list, command **out);
static cl_int finish_queue(queue *self);
#include "amd_counters.h"

// command.cpp, Event::setStatus: the first final status stays, and the callback runs on this thread.
static int complete(command *self, cl_int status) {
    if (self->status <= CL_COMPLETE) return 0;
    retain(&self->event);
    for (cl_uint i = 0; i < self->count; i++) release_counter(self->counters[i]);
    void (*callback)(command *, cl_int, void *);
    LOCKED(self->status = status, callback = self->callback);
    if (callback) callback(self, status, self->callback_data);
    release(&self->event);
    return 1;
}

// command.cpp, Event::notifyCmdQueue: the first wait for a command, or query of its status, puts a
// marker at the end of its queue.
static void notify(command *self) {
    if (self->status > CL_COMPLETE && self->queue && !atomic_exchange(&self->is_notified, 1))
        enqueue(self->queue, (command){.kind = MARKER}, 0, NULL, NULL);
}

static cl_int await_one(command *self) {
    notify(self);
    pthread_mutex_lock(&lock);
    while (self->status > CL_COMPLETE) pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    return self->status ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : CL_SUCCESS;
}

// rocvirtual.cpp, VirtualGPU::flush: commands become complete only here, after a wait for the GPU.
static void flush_batch(queue *self) {
    sleep_until(self->handle.end);
    for (command *done; (done = self->batch);) {
        self->batch = done->next_in_batch;
        complete(done, CL_COMPLETE);
        for (cl_uint i = 0; i < done->waits; i++) release(&done->wait_list[i]->event);
        release(&done->event);
        commands_in_flight--;
    }
}

// commandqueue.cpp, HostQueue::loop. Commands run in order whatever the queue's properties say, and
// events of the same queue in a wait list are ignored, even those that have failed.
static void submit(queue *self, command *next) {
    cl_int failure = CL_SUCCESS;
    for (cl_uint i = 0; i < next->waits; i++) {
        if (next->wait_list[i]->queue == self || next->wait_list[i]->status == CL_COMPLETE) continue;
        flush_batch(self);
        failure = await_one(next->wait_list[i]) ?: failure;
    }
    command **link = &self->batch;
    while (*link) link = &(*link)->next_in_batch;
    *link = next;

    int64_t now = host_ns();
    next->event.start = next->event.end = now > self->handle.end ? now : self->handle.end;
    if (!failure && (next->kind == KERNEL || next->kind == READ))
        self->handle.end = next->event.end += kernel_ns();
    if (!failure && next->kind == KERNEL) note_kernel(next);
    if (!failure && next->kind == BEGIN) failure = submit_begin(next);
    if (!failure && next->kind == END) failure = submit_end(next);
    if (failure) complete(next, failure);
    if (next->kind == MARKER) flush_batch(self);
}

static void *run_queue(void *argument) {
    for (queue *self = argument;;) {
        pthread_mutex_lock(&lock);
        while (!self->first && !self->is_released) pthread_cond_wait(&changed, &lock);
        command *next = self->first;
        if (next && !(self->first = next->next)) self->last = &self->first;
        pthread_mutex_unlock(&lock);
        if (!next) return NULL;
        submit(self, next);
    }
}

static command *new_command(queue *on, object *context, command draft) {
    command *self = malloc(sizeof *self);
    *self = draft;
    self->event = (object){&dispatch, 1, .queued = host_ns()};
    self->queue = on;
    self->context = context;
    self->status = CL_QUEUED;
    return self;
}

static cl_int enqueue(queue *on, command draft, cl_uint waits, command **wait_list, command **out) {
    if (!waits != !wait_list) return CL_INVALID_EVENT_WAIT_LIST;
    for (cl_uint i = 0; i < waits; i++)
        if (!wait_list[i]) return CL_INVALID_EVENT_WAIT_LIST;
    command *self = new_command(live(on), on->handle.parent, draft);
    for (self->waits = 0; self->waits < waits; self->waits++)
        retain(&(self->wait_list[self->waits] = wait_list[self->waits])->event);
    for (cl_uint i = 0; i < self->count; i++) retain_counter(self->counters[i]);
    if (out) retain(&(*out = self)->event);
    commands_in_flight++;
    LOCKED(*on->last = self, on->last = &self->next);
    // command.cpp, Command::enqueue: under direct dispatch, it is the caller that an End blocks.
    if (self->kind == END && setting("AMD_DIRECT_DISPATCH", 0)) finish_queue(on);
    return CL_SUCCESS;
}

// cl_execute.cpp, clFlush.
static cl_int enqueue_marker(queue *self) { return enqueue(self, (command){.kind = MARKER}, 0, NULL, NULL); }

static cl_int finish_queue(queue *self) {
    command *marker;
    enqueue(self, (command){.kind = MARKER, .is_notified = 1}, 0, NULL, &marker);
    await_one(marker);
    return release(&marker->event);
}

// commandqueue.cpp, HostQueue::HostQueue.
static queue *start_queue(object *context, object *on, cl_bitfield properties, cl_int *status) {
    queue *self = calloc(1, sizeof *self);
    self->handle = (object){&dispatch, 1, context, .properties = properties};
    self->last = &self->first;
    retain(context);
    pthread_create(&self->thread, NULL, run_queue, self);
    if (status) *status = CL_SUCCESS;
    return self;
}

// commandqueue.cpp, HostQueue::terminate: the last release waits for all of the queue's commands.
static cl_int release_queue(queue *self) {
    if (--live(self)->handle.references) return CL_SUCCESS;
    finish_queue(self);
    LOCKED(self->is_released = 1);
    pthread_join(self->thread, NULL);
    return release(self->handle.parent);
}

static cl_int launch(queue *on, object *kernel, cl_uint dimensions, void *offset, size_t *global, void *local,
                     cl_uint waits, command **wait_list, command **out) {
    if (dimensions != 1) return CL_INVALID_WORK_DIMENSION;
    return enqueue(on, (command){.kind = KERNEL, .waves = (*global + 63) / 64}, waits, wait_list, out);
}

static cl_int read_zeros(queue *on, object *buffer, cl_bool blocking, size_t offset, size_t size, void *to,
                         cl_uint waits, command **wait_list, command **out) {
    memset(to, 0, size);
    return enqueue(on, (command){.kind = READ}, waits, wait_list, out) ?: finish_queue(on);
}

static cl_int await(cl_uint count, command **events) {
    cl_int status = CL_SUCCESS;
    for (cl_uint i = 0; i < count; i++) status = await_one(events[i]) ?: status;
    return status;
}

static command *create_user_event(object *context, cl_int *status) {
    if (status) *status = CL_SUCCESS;
    return new_command(NULL, context, (command){.kind = USER});
}

static cl_int set_user_event(command *self, cl_int status) {
    return complete(self, status) ? CL_SUCCESS : CL_INVALID_OPERATION;
}

// command.cpp, Event::setCallback: on a command that has ended, the callback runs at once, and is told
// that the command is complete even if it has failed.
static cl_int set_callback(command *self, cl_int when, void (*callback)(command *, cl_int, void *), void *data) {
    int has_ended;
    LOCKED(has_ended = self->status <= CL_COMPLETE, self->callback = callback, self->callback_data = data);
    if (has_ended) callback(self, when, data);
    return CL_SUCCESS;
}

// cl_event.cpp, clGetEventInfo.
QUERY(command_info) {
    command *queried = (command *)self;
    if (name == CL_EVENT_COMMAND_EXECUTION_STATUS) notify(queried);
    VALUE(CL_EVENT_COMMAND_EXECUTION_STATUS, cl_int, queried->status);
    VALUE(CL_EVENT_COMMAND_QUEUE, void *, queried->queue);
    VALUE(CL_EVENT_CONTEXT, void *, queried->queue ? live(queried->queue)->handle.parent : queried->context);
    VALUE(CL_EVENT_REFERENCE_COUNT, cl_uint, self->references);
    return CL_INVALID_VALUE;
}

QUERY(command_times) {
    command *queried = (command *)self;
    if (!queried->queue || queried->status) return CL_PROFILING_INFO_NOT_AVAILABLE;
    object event = {.parent = &queried->queue->handle, .queued = self->queued, .start = self->start};
    return profiling_info(&event, name, room, to, size);
}

QUERY(live_queue_info) { return queue_info(&live((queue *)self)->handle, name, room, to, size); }

QUERY(amd_platform_info) {
    TEXT(CL_PLATFORM_NAME, "AMD Accelerated Parallel Processing");
    return platform_info(self, name, room, to, size);
}

QUERY(amd_device_info) {
    cl_device_topology_amd topology = {.pcie = {CL_DEVICE_TOPOLOGY_TYPE_PCIE_AMD, .bus = (cl_char)PCI_BUS}};
    if (name == CL_DEVICE_TOPOLOGY_AMD) return answer(&topology, sizeof topology, room, to, size);
    TEXT(CL_DEVICE_NAME, chip());
    VALUE(CL_DEVICE_VENDOR_ID, cl_uint, 0x1002);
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
    dispatch.clCreateCommandQueue = (void *)start_queue;
    dispatch.clGetCommandQueueInfo = (void *)live_queue_info;
    dispatch.clReleaseCommandQueue = (void *)release_queue;
    dispatch.clEnqueueNDRangeKernel = (void *)launch;
    dispatch.clEnqueueReadBuffer = (void *)read_zeros;
    dispatch.clFlush = (void *)enqueue_marker;
    dispatch.clFinish = (void *)finish_queue;
    dispatch.clWaitForEvents = (void *)await;
    dispatch.clCreateUserEvent = (void *)create_user_event;
    dispatch.clSetUserEventStatus = (void *)set_user_event;
    dispatch.clSetEventCallback = (void *)set_callback;
    dispatch.clGetEventInfo = (void *)command_info;
    dispatch.clGetEventProfilingInfo = (void *)command_times;
}

__attribute__((destructor)) static void check_for_leaks(void) {
    if (!commands_in_flight && counters_alive) misuse("counters were never released");
}
