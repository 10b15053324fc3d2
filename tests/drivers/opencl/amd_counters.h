// AMD's performance counter extension for amd.c, after both back ends of ROCm/clr. What they reject
// is rejected, what they get silently wrong is wrong, and what they leave undefined aborts.
//
// Counters see the kernels of every queue. Each wave adds 1 to event 4 and E to any other event E,
// but 100 to event 0.
//
//   TEST_AMD_NO_AQLPROFILE  1: that library is missing
//   TEST_AMD_SQ_REGISTERS   how many events SQ counts at once (default 8)
//   TEST_AMD_FAILING_BEGIN  which Begin, from 1, finds no memory
#pragma once

enum { REFERENCE_COUNT = 1, DATA, BLOCK_INDEX, COUNTER_INDEX, EVENT_INDEX, LAST };
enum { MAGIC = 0x414d44, EVENTS = 512 };

typedef struct counter {
    int magic;
    atomic_int references;
    uint64_t property[LAST];
    enum { UNUSED, FAILED, COUNTING, ENDED } state;
    uint64_t weight, value; // The weight is 0 for a surplus counter, and 2 for one given twice.
    struct counter *next_counting;
} counter;

static atomic_int counters_alive;
static counter *counting;

static void misuse(const char *what) {
    fprintf(stderr, "AMD test driver: %s\n", what);
    abort();
}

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
    self->magic = 0;
    counters_alive--;
    return CL_SUCCESS;
}

static cl_int enqueue_counters(enum kind kind, object *queue, cl_uint count, counter **counters,
                               cl_uint waits, command **wait_list, command **out) {
    if (!queue) return CL_INVALID_COMMAND_QUEUE;
    if (!count || !counters) return CL_INVALID_OPERATION;
    command draft = {.kind = kind, .count = count};
    for (cl_uint i = 0; i < count; i++)
        if (!is_counter(draft.counters[i] = counters[i])) misuse("a list holds no counter");
    return enqueue(queue, draft, waits, wait_list, out);
}

#define ENQUEUE(name, kind)                                                                     \
    static cl_int name(object *queue, cl_uint count, counter **counters, cl_uint waits,         \
                       command **wait_list, command **out) {                                    \
        return enqueue_counters(kind, queue, count, counters, waits, wait_list, out);           \
    }
ENQUEUE(enqueue_begin, BEGIN)
ENQUEUE(enqueue_end, END)

// The registers of a block, or 0 for one that ROCm does not map.
static int registers(uint64_t block) {
    int is_gfx9 = generation() == 9, sq = is_gfx9 ? 14 : 15;
    if (block >= (is_gfx9 ? 123 : is_pal() ? 140 : 139)) misuse("a block is past the table's end");
    if (block == sq) return setting("TEST_AMD_SQ_REGISTERS", 8);
    if (block == sq - 1) return 6;                                        // SPI
    if (block == 4 || block == 9) return 2;                               // CPF, GRBM
    if (block > sq + 8 && block <= sq + 24) return 2;                     // TA
    if (is_gfx9 && block >= 41 && block <= 56) return 4;                  // TCC
    if (!is_gfx9 && block >= 108 && block <= 131) return is_pal() ? 4 : 0; // GL2C
    return is_pal() ? 2 : 0;
}

static cl_int run_begin(command *self) {
    static int begins;
    if (++begins == setting("TEST_AMD_FAILING_BEGIN", 0)) return CL_INVALID_OPERATION;
    if (!is_pal() && (setting("TEST_AMD_NO_AQLPROFILE", 0) || generation() < 9 || generation() > 10))
        return CL_INVALID_OPERATION;
    int has_failed = 0;
    for (cl_uint i = 0; i < self->count; i++) {
        counter *it = self->counters[i];
        int place = 0, copies = 0;
        for (cl_uint j = 0; j < self->count; j++) {
            const uint64_t *other = self->counters[j]->property;
            if (other[BLOCK_INDEX] != it->property[BLOCK_INDEX]) continue;
            place += j < i;
            copies += other[EVENT_INDEX] == it->property[EVENT_INDEX];
        }
        int fits = place < registers(it->property[BLOCK_INDEX]) && it->property[EVENT_INDEX] < EVENTS;
        it->weight = is_pal() ? fits : copies;
        has_failed |= !fits && !is_pal();
    }
    for (cl_uint i = 0; i < self->count; i++) {
        counter *it = self->counters[i];
        if (it->state == COUNTING) misuse("a counter was begun twice");
        it->state = has_failed ? FAILED : COUNTING;
        it->value = 0;
        if (!has_failed) it->next_counting = counting, counting = it;
    }
    return has_failed ? CL_INVALID_OPERATION : CL_COMPLETE;
}

static cl_int run_end(command *self) {
    if (self->counters[0]->state == UNUSED && !is_pal()) return CL_INVALID_OPERATION;
    for (cl_uint i = 0; i < self->count; i++) {
        counter *it = self->counters[i], **link = &counting;
        if (it->state != COUNTING) misuse("an End follows no Begin that succeeded");
        it->state = ENDED;
        while (*link != it) link = &(*link)->next_counting;
        *link = it->next_counting;
    }
    return CL_COMPLETE;
}

static void count_waves(uint64_t waves) {
    for (counter *it = counting; it; it = it->next_counting) {
        uint64_t event = it->property[EVENT_INDEX];
        it->value += it->weight * waves * (event == 4 ? 1 : event ?: 100);
    }
}

static cl_int counter_info(counter *self, cl_uint name, size_t room, void *to, size_t *size) {
    if (!is_counter(self) || self->state == UNUSED) return CL_INVALID_OPERATION;
    VALUE(REFERENCE_COUNT, cl_uint, self->references);
    VALUE(DATA, uint64_t, self->state == ENDED ? self->value : 0xbad);
    if (name < BLOCK_INDEX || name >= LAST) return CL_INVALID_VALUE;
    return answer(&self->property[name], sizeof(uint64_t), room, to, size);
}
