/* A loop whose steps take a time in proportion to the work that is asked of the device and the host.
 * With ONCE, the same work goes to kernels that each run once, so that nothing repeats. */

#include "common.h"

enum { STEPS = 200, KERNELS = 24 };

static void walk_on_the_host(int turns) {
    uint32_t x = turns;
    for (int i = 0; i < turns; i++) x = (x ^ x >> 7) * 69069 + 1;
    volatile uint32_t kept = x;
    (void)kept;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("usage: steps DEVICE_TURNS HOST_TURNS [ONCE]\n", stderr);
        return 2;
    }
    int device_turns = atoi(argv[1]), host_turns = atoi(argv[2]), is_once = argc > 3;
    int count = is_once ? KERNELS : 2;
    char source[KERNELS * 200] = "", name[16];
    for (int i = 0; i < count; i++)
        sprintf(source + strlen(source),
                "kernel void walk%d(int turns) { uint x = turns;"
                "for (int i = 0; i < turns; i++) x = (x ^ x >> 7) * 69069 + 1; volatile uint kept = x; }",
                i);
    struct setup setup = set_up_with(source);
    cl_kernel kernels[KERNELS];
    for (int i = 0; i < count; i++) {
        cl_int error;
        sprintf(name, "walk%d", i);
        kernels[i] = clCreateKernel(setup.program, name, &error);
        CHECK(error);
        set_argument(kernels[i], (int64_t)device_turns * (is_once ? STEPS : 1) / count);
    }
    for (int step = 0; step < (is_once ? 1 : STEPS); step++) {
        walk_on_the_host(host_turns);
        for (int i = 0; i < count; i++) launch(setup.queue, kernels[i]);
        CHECK(clFinish(setup.queue));
    }
}
