// A program with a CUPTI client of its own. It opens the CUPTI named by its first argument, or
// with -DLINKED is linked to it.
#include <dlfcn.h>
#include <stdint.h>

#include "cuda/common.h"

int cuptiSubscribe(void **, void (*)(void), void *);
int cuptiActivityRegisterCallbacks(void (*)(uint8_t **, size_t *, size_t *),
                                   void (*)(CUcontext, uint32_t, uint8_t *, size_t, size_t));
int cuptiActivityEnable(int), cuptiActivityFlushAll(int);
int cuptiActivityGetNextRecord(uint8_t *, size_t, uint8_t **);

static void *library;
#ifdef LINKED
#define CUPTI(name) name
#else
#define CUPTI(name) ((__typeof__(name) *)dlsym(library, #name))
#endif

enum { MEMCPY = 1, MEMSET = 2, CONCURRENT_KERNEL = 10, BUFFER_BYTES = 1 << 16 };

static int kernels;
static FILE *dump;

static void ignore(void) {}

static void requested(uint8_t **buffer, size_t *size, size_t *records) {
    *buffer = memset(malloc(BUFFER_BYTES), 0xff, BUFFER_BYTES);
    *size = BUFFER_BYTES;
    *records = 0;
}

// Each record goes into the dump behind its length, which takes four bytes.
static void completed(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    uint8_t *next = NULL;
    for (int more = !CUPTI(cuptiActivityGetNextRecord)(buffer, used, &next); more;) {
        uint8_t *record = next;
        more = !CUPTI(cuptiActivityGetNextRecord)(buffer, used, &next);
        uint32_t length = (more ? next : buffer + used) - record;
        kernels += *(int *)record == CONCURRENT_KERNEL;
        REQUIRE(!dump || (fwrite(&length, 4, 1, dump) && fwrite(record, length, 1, dump)));
    }
    free(buffer);
}

static void start_client(const char *path) {
    void *handle;
    REQUIRE(library = dlopen(path, RTLD_NOW));
    OK(CUPTI(cuptiSubscribe)(&handle, ignore, NULL));
    OK(CUPTI(cuptiActivityRegisterCallbacks)(requested, completed));
    OK(CUPTI(cuptiActivityEnable)(CONCURRENT_KERNEL));
}

static void end_client(void) {
    OK(CUPTI(cuptiActivityFlushAll)(1));
    say("kernels", kernels);
}

// midway CUPTI: ten launches before its client starts, and twenty after.
static void midway(ARGS) {
    struct bench b = open_bench(0);
    run(&b, 10);
    start_client(args[0]);
    run(&b, 20);
    end_client();
}

// first CUPTI
static void first(ARGS) {
    start_client(args[0]);
    struct bench b = open_bench(0);
    run(&b, 20);
    end_client();
}

// dumps CUPTI FILE: makes the files of testdata/cuda.
static void dumps(ARGS) {
    REQUIRE(dump = fopen(args[1], "w"));
    start_client(args[0]);
    OK(CUPTI(cuptiActivityEnable)(MEMCPY));
    OK(CUPTI(cuptiActivityEnable)(MEMSET));
    struct bench b = open_bench(0);
    do_one_of_each(&b);
    end_client();
}

CASES(CASE(midway), CASE(first), CASE(dumps))
