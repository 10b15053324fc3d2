/* Calls zeKernelSetArgumentValue in a loop, on the tests' Level Zero driver. */

#include "level_zero/common.h"

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    long loops = atol(argv[1]);
    open_device();
    /* This makes the first call, which pays for whatever a recorder sets up. */
    ze_kernel_handle_t kernel = new_kernel("bump");
    long long began = now_ns();
    for (long i = 0; i < loops; i++) OK(zeKernelSetArgumentValue(kernel, 0, sizeof i, &i));
    say("loop_ns", now_ns() - began);
    say("loops", loops);
    say("calls", loops + 1);
}
