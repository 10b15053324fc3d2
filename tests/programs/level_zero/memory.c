// Each way in which Level Zero allocates and frees.
#include "events.h"
#include "level_zero/common.h"

static void kinds(ARGS) {
    uint32_t one = 1;
    OK(zeInit(ZE_INIT_FLAG_GPU_ONLY));
    OK(zeDriverGet(&one, &driver));
    OK(zeDeviceGet(driver, &one, &device));
    OK(zeContextCreate(driver, &(ze_context_desc_t){ZE_STRUCTURE_TYPE_CONTEXT_DESC}, &context));
    ze_device_mem_alloc_desc_t on_device = {ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    ze_host_mem_alloc_desc_t on_host = {ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    ze_physical_mem_desc_t pages = {ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, .size = 1 << 16};
    ze_image_desc_t plane = {ZE_STRUCTURE_TYPE_IMAGE_DESC, .type = ZE_IMAGE_TYPE_2D,
                             .format = {ZE_IMAGE_FORMAT_LAYOUT_8_8_8_8}, .width = 64, .height = 32};
    ze_memory_free_ext_desc_t policy = {ZE_STRUCTURE_TYPE_MEMORY_FREE_EXT_DESC};
    ze_physical_mem_handle_t physical;
    ze_image_handle_t image;
    void *pinned, *own, *shared;
    OK(zeMemAllocHost(context, &on_host, 500, 8, &pinned));
    OK(zeMemFree(context, pinned));
    ALLOCATES("device", 1000, zeMemAllocDevice(context, &on_device, 1000, 8, device, &own));
    ALLOCATES("managed", 2000, zeMemAllocShared(context, &on_device, &on_host, 2000, 8, device, &shared));
    ALLOCATES("virtual", 1 << 16, zePhysicalMemCreate(context, device, &pages, &physical));
    ALLOCATES("image", 64 * 32 * 4, zeImageCreate(context, device, &plane, &image));
    FAILS("device", TOO_MUCH, zeMemAllocDevice(context, &on_device, TOO_MUCH, 8, device, &pinned));
    REQUIRE(zeMemAllocDevice(context, &on_device, 0, 8, device, &pinned));
    FREES("device", 1000, zeMemFree(context, own));
    FREES("managed", 2000, zeMemFreeExt(context, &policy, shared));
    FREES("virtual", 1 << 16, zePhysicalMemDestroy(context, physical));
    FREES("image", 64 * 32 * 4, zeImageDestroy(image));
}

CASES(CASE(kinds))
