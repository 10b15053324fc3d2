/* Works until it is killed, and counts each call that has returned in a file that outlives it. */

#include "common.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

struct counts {
    uint64_t pid, set_argument, launch, finish;
};

int main(int argc, char **argv) {
    int file = argc == 3 ? open(argv[1], O_RDWR) : -1;
    volatile struct counts *counts =
        mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (counts == MAP_FAILED) {
        fputs("usage: victim FILE_OF_32_ZERO_BYTES PAUSE_US\n", stderr);
        return 2;
    }
    /* In case the benchmark is gone before it kills us. */
    alarm(60);
    counts->pid = getpid();
    struct setup setup = set_up();
    cl_kernel kernel = new_kernel(setup);
    for (;;) {
        for (int launches = 0; launches < 20; launches++) {
            for (int i = 0; i < 100; i++) {
                set_argument(kernel, i);
                counts->set_argument++;
            }
            launch(setup.queue, kernel);
            counts->launch++;
        }
        CHECK(clFinish(setup.queue));
        counts->finish++;
        if (atoi(argv[2])) usleep(atoi(argv[2]));
    }
}
