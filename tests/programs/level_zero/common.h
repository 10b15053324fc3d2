// What the Level Zero programs share: a device with a counter, and short ways to make things.
#pragma once
#include <dlfcn.h>

#include "level_zero/recent.h"
#include "program.h"

#define OK(call) REQUIRE((call) == ZE_RESULT_SUCCESS)
#define FOREVER UINT64_MAX
#define HELPER __attribute__((unused)) static

enum { COMPUTE = 0, COPY_ONLY = 1 };
enum { PLAIN = ZE_EVENT_POOL_FLAG_HOST_VISIBLE, TIMED = PLAIN | ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP };

static ze_driver_handle_t driver;
static ze_device_handle_t device;
static ze_context_handle_t context;
static ze_module_handle_t module;
static int *counter;
static const ze_group_count_t one_group = {1, 1, 1};

// A function that is newer than the headers: the loader's if it has one, or else the driver's.
// Its arguments must have their exact types.
#define RECENT(name, ...) ((ze_result_t(*)())recent(#name))(__VA_ARGS__)

HELPER void *recent(const char *name) {
    void *address = dlsym(RTLD_DEFAULT, name);
    if (!address) OK(zeDriverGetExtensionFunctionAddress(driver, name, &address));
    return address;
}

HELPER statistics_t statistics(void) {
    statistics_t counted;
    OK(RECENT(testGetStatistics, &counted));
    return counted;
}

HELPER long long now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

HELPER ze_module_handle_t module_of(ze_module_format_t format, const void *code, size_t size) {
    ze_module_handle_t made;
    ze_module_desc_t description = {ZE_STRUCTURE_TYPE_MODULE_DESC, NULL, format, size, code};
    OK(zeModuleCreate(context, device, &description, &made, NULL));
    return made;
}

// The test driver takes any bytes.
HELPER ze_module_handle_t new_module(char version) {
    char code[0x1000] = {version};
    return module_of(ZE_MODULE_FORMAT_NATIVE, code, sizeof code);
}

HELPER ze_module_handle_t module_from(const char *path) {
    static char code[1 << 20];
    FILE *file = fopen(path, "rb");
    REQUIRE(file);
    size_t size = fread(code, 1, sizeof code, file);
    fclose(file);
    return module_of(strstr(path, ".spv") ? ZE_MODULE_FORMAT_IL_SPIRV : ZE_MODULE_FORMAT_NATIVE, code, size);
}

HELPER void *shared_memory(size_t bytes) {
    static void *memory;
    OK(zeMemAllocShared(context, &(ze_device_mem_alloc_desc_t){ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC},
                        &(ze_host_mem_alloc_desc_t){ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC}, bytes, 8, device, &memory));
    return memset(memory, 0, bytes);
}

HELPER void open_device(void) {
    uint32_t one = 1;
    if (dlsym(RTLD_DEFAULT, "zeInitDrivers")) {
        OK(RECENT(zeInitDrivers, &one, &driver, &(driver_kinds_t){INIT_DRIVER_TYPE, NULL, 1}));
    } else {
        OK(zeInit(ZE_INIT_FLAG_GPU_ONLY));
        OK(zeDriverGet(&one, &driver));
    }
    OK(zeDeviceGet(driver, &one, &device));
    OK(zeContextCreate(driver, &(ze_context_desc_t){ZE_STRUCTURE_TYPE_CONTEXT_DESC}, &context));
    counter = shared_memory(sizeof *counter);
}

HELPER ze_kernel_handle_t new_kernel(const char *name) {
    ze_kernel_handle_t kernel;
    if (!module) module = new_module(0);
    OK(zeKernelCreate(module, &(ze_kernel_desc_t){ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = name}, &kernel));
    OK(zeKernelSetArgumentValue(kernel, 0, sizeof counter, &counter));
    return kernel;
}

HELPER ze_command_list_handle_t new_immediate(uint32_t ordinal, uint32_t flags) {
    ze_command_list_handle_t list;
    ze_command_queue_desc_t description = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, NULL, ordinal, 0, flags,
                                           ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    OK(zeCommandListCreateImmediate(context, device, &description, &list));
    return list;
}

HELPER ze_command_list_handle_t new_list(uint32_t ordinal, uint32_t flags) {
    ze_command_list_handle_t list;
    OK(zeCommandListCreate(context, device, &(ze_command_list_desc_t){ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC, NULL, ordinal, flags}, &list));
    return list;
}

HELPER ze_command_queue_handle_t new_queue(uint32_t ordinal) {
    ze_command_queue_handle_t queue;
    ze_command_queue_desc_t description = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, NULL, ordinal, .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    OK(zeCommandQueueCreate(context, device, &description, &queue));
    return queue;
}

// An event with a pool of its own, which takes it along.
struct event {
    ze_event_pool_handle_t pool;
    ze_event_handle_t handle;
};

HELPER struct event new_event(uint32_t flags) {
    struct event event;
    OK(zeEventPoolCreate(context, &(ze_event_pool_desc_t){ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL, flags, 1}, 0, NULL, &event.pool));
    OK(zeEventCreate(event.pool, &(ze_event_desc_t){ZE_STRUCTURE_TYPE_EVENT_DESC, .signal = ZE_EVENT_SCOPE_FLAG_HOST}, &event.handle));
    return event;
}

HELPER void launch(ze_command_list_handle_t list, ze_kernel_handle_t kernel, ze_event_handle_t signal) {
    OK(zeCommandListAppendLaunchKernel(list, kernel, &one_group, signal, 0, NULL));
}

// Waits for an immediate list, as programs did before there was a call for that.
HELPER void finish(ze_command_list_handle_t list) {
    struct event done = new_event(PLAIN);
    OK(zeCommandListAppendBarrier(list, done.handle, 0, NULL));
    OK(zeEventHostSynchronize(done.handle, FOREVER));
    OK(zeEventPoolDestroy(done.pool));
}

// Holds back all that a list gets from here on, until the event is signalled.
HELPER struct event close_gate(ze_command_list_handle_t list) {
    struct event gate = new_event(PLAIN);
    OK(zeCommandListAppendWaitOnEvents(list, 1, &gate.handle));
    return gate;
}
