// counted SPIRV: launches `halve` in every way, and says after each how many steps it has counted.
#include "level_zero/common.h"

static void report(void) {
    say("steps", *counter);
    *counter = 0;
}

int main(int argc, char **argv) {
    open_device();
    module = module_from(argv[1]);
    ze_kernel_handle_t halve = new_kernel("halve");
    ze_command_list_handle_t immediate = new_immediate(COMPUTE, 0), list = new_list(COMPUTE, 0);
    ze_command_queue_handle_t queue = new_queue(COMPUTE);

    // Launches 0 and 1, of 8 and 16 work-items, both in flight at once.
    struct event gate = close_gate(immediate);
    OK(zeKernelSetGroupSize(halve, 8, 1, 1));
    launch(immediate, halve, NULL);
    OK(zeCommandListAppendLaunchKernel(immediate, halve, &(ze_group_count_t){2, 1, 1}, NULL, 0, NULL));
    OK(zeEventHostSignal(gate.handle));
    finish(immediate);
    report();

    // Launches 2 to 4, of 32.
    OK(zeKernelSetGroupSize(halve, 32, 1, 1));
    launch(list, halve, NULL);
    OK(zeCommandListClose(list));
    for (int i = 0; i < 3; i++) OK(zeCommandQueueExecuteCommandLists(queue, 1, &list, NULL));
    OK(zeCommandQueueSynchronize(queue, FOREVER));
    report();

    // Launch 5, of 64, leaves its size and its argument to launch 6.
    int *other = shared_memory(sizeof *other);
    OK(RECENT(zeCommandListAppendLaunchKernelWithArguments, immediate, halve, one_group, (group_size_t){64, 1, 1},
              (void *[]){&other}, NULL, NULL, 0, NULL));
    launch(immediate, halve, NULL);
    finish(immediate);
    say("steps", *other);

    OK(zeCommandListDestroy(list));
    OK(zeCommandListDestroy(immediate));
    OK(zeEventPoolDestroy(gate.pool));
    OK(zeKernelDestroy(halve));
    OK(zeModuleDestroy(module));
    OK(zeMemFree(context, counter));
    OK(zeMemFree(context, other));
    OK(zeContextDestroy(context));
    return 0;
}
