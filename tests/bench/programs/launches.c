/* Launches an empty kernel, asking for no event and no profiling, and waits after each batch. */

#include "common.h"

enum { BATCH = 1000 };

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: launches LAUNCHES\n", stderr);
        return 2;
    }
    uint64_t batches = strtoull(argv[1], NULL, 10) / BATCH;
    struct setup setup = set_up();
    cl_kernel kernel = new_kernel(setup);
    set_argument(kernel, 0);

    /* PoCL compiles a kernel at its first launch, so the first batch is not timed. */
    for (int i = 0; i < BATCH; i++) launch(setup.queue, kernel);
    CHECK(clFinish(setup.queue));

    uint64_t began_ns = now_ns(), enqueue_ns = 0;
    for (uint64_t batch = 0; batch < batches; batch++) {
        uint64_t batch_began_ns = now_ns();
        for (int i = 0; i < BATCH; i++) launch(setup.queue, kernel);
        enqueue_ns += now_ns() - batch_began_ns;
        CHECK(clFinish(setup.queue));
    }
    print_figure("loop_ns", now_ns() - began_ns);
    print_figure("enqueue_ns", enqueue_ns);
    print_figure("launches", (batches + 1) * BATCH);
    print_figure("loops", batches * BATCH);
    print_figure("peak_bytes", peak_bytes());
}
