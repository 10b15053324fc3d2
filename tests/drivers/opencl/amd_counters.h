// AMD's performance counter extension for amd.c, after both back ends of ROCm/clr and the library
// aqlprofile. What they reject is rejected, and what they get silently wrong is wrong.
//
// Counters see the kernels of every queue. Each wave adds 1 to event 4 and E to any other event E,
// but 100 to event 0. Every chiplet counts GRBM's events in full, and with no wave they read 1.
//
//   AQLPROFILE_READ_API     unless it is 0, ROCm's counters read 0, as in the real one
//   TEST_AMD_CHIPLETS       how many the GPU has (default 1)
//   TEST_AMD_NO_AQLPROFILE  1: that library is missing
//   TEST_AMD_SQ_REGISTERS   how many events SQ counts at once (default 8)
//   TEST_AMD_FAILING_BEGIN  which Begin, from 1, finds no pinned memory
//   TEST_AMD_HANGING_BEGIN  which Begin, from 1, never ends
#pragma once

enum { REFERENCE_COUNT = 1, DATA, BLOCK_INDEX, COUNTER_INDEX, EVENT_INDEX, LAST };
enum { MAGIC = 0x414d44, GRBM = 9, EVENT_MASK = 511 };

typedef struct counter {
    int magic;
    atomic_int references;
    uint64_t property[LAST];
    enum { UNUSED, FAILED, COUNTING, ENDED } state;
    uint64_t weight, value; // The weight is 0 for a surplus counter, and 2 for one given twice.
    int64_t began;
    queue *queue;
} counter;

// The kernels that were submitted to any queue, newest first.
typedef struct kernel_run {
    int64_t start, end;
    uint64_t waves;
    struct kernel_run *earlier;
} kernel_run;

static kernel_run *kernel_runs;
static atomic_int counters_alive, begins_open;

static int is_counter(counter *self) { return self && self->magic == MAGIC; }

static counter *create_counter(object *on, uint64_t *properties, cl_int *status) {
    if (on != &device) {
        if (status) *status = CL_INVALID_DEVICE;
        return NULL;
    }
    counter draft = {MAGIC, 1};
    if (!properties) return NULL; // With no status.
    for (; *properties; properties += 2) {
        if (*properties >= LAST) return NULL;
        draft.property[properties[0]] = properties[1];
    }
    if (status) *status = CL_SUCCESS;
    counters_alive++;
    return memcpy(malloc(sizeof draft), &draft, sizeof draft);
}

static cl_int retain_counter(counter *self) {
    if (!is_counter(self)) return CL_INVALID_OPERATION;
    self->references++;
    return CL_SUCCESS;
}

// The memory stays, so that a later use is caught.
static cl_int release_counter(counter *self) {
    if (!is_counter(self)) return CL_INVALID_OPERATION;
    if (--self->references) return CL_SUCCESS;
    if (self->state == COUNTING) misuse("a Begin had no End");
    if (is_pal() && self->queue) live(self->queue); // palcounters.cpp, ~PalCounterReference, locks it.
    self->magic = 0;
    counters_alive--;
    return CL_SUCCESS;
}

static cl_int enqueue_counters(enum kind kind, queue *on, cl_uint count, counter **counters,
                               cl_uint waits, command **wait_list, command **out) {
    if (!on) return CL_INVALID_COMMAND_QUEUE;
    if (!count || !counters) return CL_INVALID_OPERATION;
    command draft = {.kind = kind, .count = count};
    for (cl_uint i = 0; i < count; i++)
        if (!is_counter(draft.counters[i] = counters[i])) misuse("a list holds no counter");
    return enqueue(on, draft, waits, wait_list, out);
}

#define ENQUEUE(name, kind)                                                                     \
    static cl_int name(queue *on, cl_uint count, counter **counters, cl_uint waits,             \
                       command **wait_list, command **out) {                                    \
        return enqueue_counters(kind, on, count, counters, waits, wait_list, out);              \
    }
ENQUEUE(enqueue_begin, BEGIN)
ENQUEUE(enqueue_end, END)

// The registers of a block, or 0 for one that ROCm does not map (roccounters.cpp).
static int registers(uint64_t block) {
    int is_gfx9 = generation() == 9, sq = is_gfx9 ? 14 : 15;
    if (block >= (is_gfx9 ? 123 : is_pal() ? 140 : 139)) misuse("a block is past the table's end");
    if (block == sq) return setting("TEST_AMD_SQ_REGISTERS", 8);
    if (block == sq - 1) return 6;                                        // SPI
    if (block == 4 || block == GRBM) return 2;                            // CPF, GRBM
    if (block > sq + 8 && block <= sq + 24) return 2;                     // TA
    if (is_gfx9 && block >= 41 && block <= 56) return 4;                  // TCC
    if (!is_gfx9 && block >= 108 && block <= 131) return is_pal() ? 4 : 0; // GL2C
    return is_pal() ? 2 : 0;
}

static void note_kernel(const command *kernel) {
    kernel_run *run = malloc(sizeof *run);
    LOCKED(*run = (kernel_run){kernel->event.start, kernel->event.end, kernel->waves, kernel_runs}, kernel_runs = run);
}

// A kernel launches half of its waves as it starts, and the rest as it ends.
static uint64_t waves_between(int64_t from, int64_t to) {
    uint64_t waves = 0;
    pthread_mutex_lock(&lock);
    for (kernel_run *run = kernel_runs; run; run = run->earlier) {
        if (run->start >= from && run->start <= to) waves += run->waves / 2;
        if (run->end > from && run->end <= to) waves += run->waves - run->waves / 2;
    }
    pthread_mutex_unlock(&lock);
    return waves;
}

// rocvirtual.cpp and palvirtual.cpp, VirtualGPU::submitPerfCounter. Only now are the numbers looked at
// and the buffers allocated (roccounters.cpp, PerfCounterProfile::initialize).
static cl_int submit_begin(command *self) {
    static atomic_int begins;
    int number = ++begins, has_failed = number == setting("TEST_AMD_FAILING_BEGIN", 0);
    while (number == setting("TEST_AMD_HANGING_BEGIN", 0)) pause();
    if (!is_pal() && (setting("TEST_AMD_NO_AQLPROFILE", 0) || generation() < 9 || generation() > 10))
        return CL_INVALID_OPERATION;
    for (cl_uint i = 0; i < self->count; i++) {
        counter *begun = self->counters[i];
        int place = 0, copies = 0;
        for (cl_uint j = 0; j < self->count; j++) {
            const uint64_t *other = self->counters[j]->property;
            if (other[BLOCK_INDEX] != begun->property[BLOCK_INDEX]) continue;
            place += j < i;
            copies += other[EVENT_INDEX] == begun->property[EVENT_INDEX];
        }
        int fits = place < registers(begun->property[BLOCK_INDEX]);
        begun->weight = is_pal() ? fits : copies;
        has_failed |= !fits && !is_pal();
    }
    for (cl_uint i = 0; i < self->count; i++) {
        counter *begun = self->counters[i];
        if (begun->state == COUNTING) misuse("a counter was begun twice");
        begun->state = has_failed ? FAILED : COUNTING;
        begun->began = self->event.start; // The packet waits for the queue's earlier kernels.
        begun->queue = self->queue;
    }
    // aqlprofile, pmc_builder.h, Start: a Begin resets the registers of the whole GPU.
    if (!has_failed && begins_open++) misuse("two queues counted at once");
    return has_failed ? CL_INVALID_OPERATION : CL_COMPLETE;
}

// The same function. The End's packet has no barrier (dispatchCounterAqlPacket), and samples the
// registers before it waits for the GPU (aqlprofile, pmc_builder.h, Read). The queue's thread then
// waits for it.
static cl_int submit_end(command *self) {
    if (self->counters[0]->state == UNUSED && !is_pal()) return CL_INVALID_OPERATION;
    uint64_t waves = waves_between(self->counters[0]->began, is_pal() ? self->event.start : host_ns());
    // aqlprofile, aql_profile.cpp, hsa_ven_amd_aqlprofile_start.
    int is_read = is_pal() || !setting("AQLPROFILE_READ_API", 1);
    for (cl_uint i = 0; i < self->count; i++) {
        counter *ended = self->counters[i];
        if (ended->state != COUNTING) misuse("an End follows no Begin that succeeded");
        // aqlprofile checks no event's number (pm4_factory.h, GetBlockInfo), and cuts it to its field.
        uint64_t event = ended->property[EVENT_INDEX] & EVENT_MASK;
        uint64_t value = waves * (event == 4 ? 1 : event ?: 100);
        // roccounters.cpp, PerfCounter::getInfo, adds up the samples of all chiplets.
        if (ended->property[BLOCK_INDEX] == GRBM) value = (value ?: 1) * setting("TEST_AMD_CHIPLETS", 1);
        ended->value = is_read ? ended->weight * value : 0;
        ended->state = ENDED;
    }
    begins_open--;
    sleep_until(self->queue->handle.end);
    return CL_COMPLETE;
}

static cl_int counter_info(counter *self, cl_uint name, size_t room, void *to, size_t *size) {
    if (!is_counter(self) || self->state == UNUSED) return CL_INVALID_OPERATION;
    VALUE(REFERENCE_COUNT, cl_uint, self->references);
    VALUE(DATA, uint64_t, self->state == ENDED ? self->value : 0xbad);
    if (name < BLOCK_INDEX || name >= LAST) return CL_INVALID_VALUE;
    return answer(&self->property[name], sizeof(uint64_t), room, to, size);
}
