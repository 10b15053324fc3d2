/* Launches a kernel whose time is in proportion to its steps, and waits after each launch. */

#include "common.h"

enum { LAUNCHES = 200 };

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: steps STEPS\n", stderr);
        return 2;
    }
    struct setup setup = set_up_with("kernel void walk(int steps) {"
                                     "    uint x = steps;"
                                     "    for (int i = 0; i < steps; i++) x = (x ^ x >> 7) * 69069 + 1;"
                                     "    volatile uint kept = x;"
                                     "}");
    cl_int error;
    cl_kernel kernel = clCreateKernel(setup.program, "walk", &error);
    CHECK(error);
    set_argument(kernel, atoi(argv[1]));
    for (int i = 0; i < LAUNCHES; i++) {
        launch(setup.queue, kernel);
        CHECK(clFinish(setup.queue));
    }
}
