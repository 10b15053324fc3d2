/* Launches an empty kernel, each time from a stack that no launch has had before. */

#include "common.h"

enum { BATCH = 1000, DEPTH = 24 };

static cl_command_queue queue;
static cl_kernel kernel;

/* Each bit of the path chooses one of two calls, which the instructions after them keep apart. */
__attribute__((noinline)) static void descend(uint64_t path, int depth) {
    if (depth == 0) {
        launch(queue, kernel);
    } else if (path & 1) {
        descend(path >> 1, depth - 1);
        __asm__ volatile("nop");
    } else {
        descend(path >> 1, depth - 1);
        __asm__ volatile("nop; nop");
    }
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: unlike LAUNCHES\n", stderr);
        return 2;
    }
    uint64_t launches = strtoull(argv[1], NULL, 10);
    struct setup setup = set_up();
    queue = setup.queue;
    kernel = new_kernel(setup);
    set_argument(kernel, 0);
    for (uint64_t path = 0; path < launches; path++) {
        descend(path, DEPTH);
        if (path % BATCH == 0) CHECK(clFinish(queue));
    }
    CHECK(clFinish(queue));
    print_figure("launches", launches);
    print_figure("peak_bytes", peak_bytes());
}
