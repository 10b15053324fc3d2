// The shim of gpu.h, on an immediate list of Level Zero's.
#include <pthread.h>
#include <unistd.h>

#include "level_zero/common.h"
#include "shim/gpu.h"

static ze_command_list_handle_t list;
static ze_kernel_handle_t bump;
static struct event gate;
// One thread at a time may append to a list.
static pthread_mutex_t appending = PTHREAD_MUTEX_INITIALIZER;

void gpu_init(void) {
    open_device();
    list = new_immediate(COMPUTE, QUEUE_IN_ORDER);
    bump = new_kernel("bump");
}

void gpu_close(void) {
    OK(zeCommandListDestroy(list));
    OK(zeKernelDestroy(bump));
    OK(zeModuleDestroy(module));
    OK(zeMemFree(context, counter));
    OK(zeContextDestroy(context));
}

void gpu_call(void) { OK(zeKernelGetProperties(bump, &(ze_kernel_properties_t){ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES})); }

void gpu_launch(void) {
    pthread_mutex_lock(&appending);
    launch(list, bump, NULL);
    pthread_mutex_unlock(&appending);
}

void gpu_hang(void) { launch(list, new_kernel("spin"), NULL); }
void gpu_close_gate(void) { gate = close_gate(list); }
void gpu_open_gate(void) { OK(zeEventHostSignal(gate.handle)); }

static struct event mark(void) {
    struct event done = new_event(PLAIN);
    pthread_mutex_lock(&appending);
    OK(zeCommandListAppendBarrier(list, done.handle, 0, NULL));
    pthread_mutex_unlock(&appending);
    return done;
}

void gpu_wait(void) {
    struct event done = mark();
    OK(zeEventHostSynchronize(done.handle, FOREVER));
    OK(zeEventPoolDestroy(done.pool));
}

void gpu_wait_unseen(void) {
    struct event done = mark();
    while (zeEventQueryStatus(done.handle) == ZE_RESULT_NOT_READY) usleep(100);
    OK(zeEventPoolDestroy(done.pool));
}

int gpu_read(void) {
    int value;
    OK(zeCommandListAppendMemoryCopy(list, &value, counter, sizeof value, NULL, 0, NULL));
    gpu_wait_unseen();
    return value;
}

void *gpu_allocate(size_t bytes) {
    void *memory;
    ze_device_mem_alloc_desc_t description = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    return zeMemAllocDevice(context, &description, bytes, 8, device, &memory) ? NULL : memory;
}

void gpu_free(void *memory) { OK(zeMemFree(context, memory)); }
