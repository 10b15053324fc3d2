// The test driver's device clock, set through the environment:
//
//   TEST_CLOCK_START      its reading at the first launch (default: one second)
//   TEST_CLOCK_DRIFT_PPM  how much faster than the host's it runs; may be negative
//   TEST_CLOCK_BITS       where it wraps (default 64)
//   TEST_CLOCK_NONSENSE   zero, reversed or absurd: what every tenth kernel reports
//   TEST_CLOCK_QUERIES    lie or hang: what the timer queries do (default: fail)
//   TEST_KERNEL_TICKS     how long each kernel takes, by this clock (default 1000)
#pragma once
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int64_t clock_start, clock_drift_ppm, clock_bits, kernel_ticks;
static const char *nonsense, *timer_queries;
static int64_t first_launch_ns;

static int64_t setting(const char *name, int64_t otherwise) {
    return getenv(name) ? atoll(getenv(name)) : otherwise;
}

__attribute__((constructor)) static void set_clock(void) {
    clock_start = setting("TEST_CLOCK_START", 1000000000);
    clock_drift_ppm = setting("TEST_CLOCK_DRIFT_PPM", 0);
    clock_bits = setting("TEST_CLOCK_BITS", 64);
    kernel_ticks = setting("TEST_KERNEL_TICKS", 1000);
    nonsense = getenv("TEST_CLOCK_NONSENSE") ?: "";
    timer_queries = getenv("TEST_CLOCK_QUERIES") ?: "";
}

static int64_t host_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void sleep_until(int64_t ns) {
    struct timespec until = {ns / 1000000000, ns % 1000000000};
    while (host_ns() < ns) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

// The clock's reading, `later` ticks after a moment of the host's.
static uint64_t ticks_at(int64_t ns, int64_t later) {
    int64_t elapsed = ns - first_launch_ns;
    uint64_t ticks = clock_start + elapsed + elapsed * clock_drift_ppm / 1000000 + later;
    return clock_bits < 64 ? ticks & ((1ULL << clock_bits) - 1) : ticks;
}

// A kernel's duration by the host's clock, rounded up.
static int64_t kernel_ns(void) { return kernel_ticks * 1000000 / (1000000 + clock_drift_ppm) + 2; }
