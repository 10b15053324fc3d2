/* Hands a GTPin tool's counts to gprec, which stores them in its trace for `ganalyze blocks`.
 *
 * This header is all there is: nothing to link (but -ldl before glibc 2.34). It serves C99 and
 * C++. When gprec is not recording the process, every function does nothing and returns 0. All
 * of them may be called from any thread, and copy what they are given.
 */
#ifndef GPREC_BLOCKS_H
#define GPREC_BLOCKS_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* For a block or a site that an instruction does not have. */
#define GPREC_NONE UINT32_MAX

/* Instructions may share sites, as those of one basic block do. */
typedef struct gprec_instruction {
    uint32_t offset;     /* in bytes, in the kernel's original code */
    uint32_t block;      /* the id of its basic block, or GPREC_NONE */
    uint32_t count_site; /* the site that counts the threads that ran it */
    uint32_t lanes_site; /* the site that sums their active lanes, or GPREC_NONE */
    const char *text;    /* its assembly, or NULL */
} gprec_instruction;

typedef struct gprec_kernel {
    const char *name;
    const gprec_instruction *instructions; /* in any order */
    uint32_t instruction_count;
    uint32_t sites;
    const void *binary; /* the kernel's original code, or the ELF file that holds it, or NULL */
    size_t binary_size;
    const char *platform; /* for bare code: as `iga64 -p` names it, such as "xehpc"; or NULL */
} gprec_kernel;

/* Not for callers. The null handle is RTLD_DEFAULT, which needs _GNU_SOURCE. */
static inline int gprec_find_(const char *name, void *function) {
    void *found = dlsym(NULL, name);
    memcpy(function, &found, sizeof found);
    return found != NULL;
}

/* Call when a kernel is built. Returns its handle, which lasts as long as the process, or 0 if
 * it should not be instrumented: nothing is recording, --kernels leaves it out, or it is
 * malformed, which the trace then explains. */
static inline uint64_t gprec_blocks_add_kernel(const gprec_kernel *kernel) {
    uint64_t (*add)(const gprec_kernel *);
    return gprec_find_("gprec_blocks_add_kernel_v1", &add) ? add(kernel) : 0;
}

/* Call once before each launch. Returns 1 if --launches and the recording's window choose it. */
static inline int gprec_blocks_wants_launch(uint64_t kernel) {
    int (*wants)(uint64_t);
    return gprec_find_("gprec_blocks_wants_launch_v1", &wants) ? wants(kernel) : 0;
}

/* Call when a launch has ended. `launch` is its number among the kernel's launches, and `counts`
 * is [site][tile][bucket]. Returns 1 if gprec took them. */
static inline int gprec_blocks_add_counts(uint64_t kernel, uint64_t launch, uint32_t tiles,
                                          uint32_t buckets, const uint64_t *counts) {
    int (*add)(uint64_t, uint64_t, uint32_t, uint32_t, const uint64_t *);
    return gprec_find_("gprec_blocks_add_counts_v1", &add)
               ? add(kernel, launch, tiles, buckets, counts)
               : 0;
}

#endif
