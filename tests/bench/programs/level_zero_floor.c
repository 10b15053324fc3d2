/* The floor for Level Zero: a preloaded function that reads the time-stamp counter twice around the
 * loader's, and stores 32 bytes in a ring that stays in the first-level cache. One thread only. */

#include <dlfcn.h>
#include <level_zero/ze_api.h>
#include <stdio.h>
#include <x86intrin.h>

enum { RING_RECORDS = 256 };

static __typeof__(zeKernelSetArgumentValue) *next;
static volatile uint64_t ring[RING_RECORDS][4];
static unsigned long records;

__attribute__((constructor)) static void find_next(void) { next = dlsym(RTLD_NEXT, "zeKernelSetArgumentValue"); }

ze_result_t zeKernelSetArgumentValue(ze_kernel_handle_t kernel, uint32_t index, size_t size, const void *value) {
    uint64_t start = __rdtsc();
    ze_result_t result = next(kernel, index, size, value);
    uint64_t end = __rdtsc();
    volatile uint64_t *record = ring[records++ % RING_RECORDS];
    record[0] = start, record[1] = end, record[2] = (uintptr_t)kernel, record[3] = result;
    return result;
}

/* Shows that the calls came through here. */
__attribute__((destructor)) static void print_records(void) { printf("floor_records %lu\n", records); }
