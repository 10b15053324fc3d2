// What the test driver and its programs share: parts of the API that are newer than the oldest
// headers that we build with, under names of our own.
#pragma once
#include <level_zero/ze_api.h>

enum {
    QUEUE_IN_ORDER = 1 << 1,
    LIST_IN_ORDER = 1 << 3,
    LIST_CLONEABLE = 1 << 4,
    COUNTER_IMMEDIATE = 1 << 0,
    COUNTER_REGULAR = 1 << 1,
    COUNTER_HOST_VISIBLE = 1 << 2,
    COUNTER_ANY_LIST = COUNTER_IMMEDIATE | COUNTER_REGULAR | COUNTER_HOST_VISIBLE,
    COUNTER_TIMESTAMPS = 1 << 4,
    IP_VERSION = 0x1000f,
    INIT_DRIVER_TYPE = 0x20021,
    COUNTER_DESCRIPTION = 0x2003a,
};

// The nth run of the test driver's kernel `nap` takes n times this.
enum { NAP_NS = 10000, NAP_TICKS = 125 };

typedef struct { uint32_t x, y, z; } group_size_t;
typedef struct { uint32_t stype; void *next; uint32_t version; } ip_version_t;
typedef struct { uint32_t stype; void *next; uint32_t flags; } driver_kinds_t;
typedef struct { uint32_t stype; void *next; uint32_t flags, signal, wait; } counter_desc_t;

// What the test driver has counted. Its extension function `testGetStatistics` fills one in.
typedef struct {
    // Queries that had to wait for the device, by the threads that made them, and those that gave up.
    long blocked_program_queries, blocked_agent_queries, timed_out_queries;
    // All queries of an event's status on the program's threads, whoever made them.
    long program_queries;
    long submissions, flushes, fenced_kernels, clock_readings, pools_begun;
    // What event pools and copies of timestamps hold of the device's memory.
    long device_bytes, peak_device_bytes;
} statistics_t;
