// What the test driver and its programs share: parts of the API that are newer than the oldest
// headers that we build with, under names of our own.
#pragma once
#include <level_zero/ze_api.h>

enum {
    QUEUE_IN_ORDER = 1 << 1,
    LIST_IN_ORDER = 1 << 3,
    LIST_CLONEABLE = 1 << 4,
    COUNTER_ANY_LIST = 1 << 0 | 1 << 1 | 1 << 2,
    COUNTER_TIMESTAMPS = 1 << 4,
    IP_VERSION = 0x1000f,
    INIT_DRIVER_TYPE = 0x20021,
    COUNTER_DESCRIPTION = 0x2003a,
};

// The nth run of the test driver's kernel `nap` takes n times this.
enum { NAP_NS = 10000 };

typedef struct { uint32_t x, y, z; } group_size_t;
typedef struct { uint32_t stype; void *next; uint32_t version; } ip_version_t;
typedef struct { uint32_t stype; void *next; uint32_t flags; } driver_kinds_t;
typedef struct { uint32_t stype; void *next; uint32_t flags, signal, wait; } counter_desc_t;
