// The driver, its device and tiles, contexts and memory.

static device_t *root, *tiles[MAX_TILES];
static uint32_t tile_count;

API init(ze_init_flags_t flags) {
    LOCKED;
    REFUSE(setting("ZET_ENABLE_METRICS") && is_set_to("TEST_ZE_STALLS", "broken"), DEPENDENCY_UNAVAILABLE);
    if (root) return ZE_RESULT_SUCCESS;
    flushes_for_host = is_set_to("TEST_ZE_GPU", "arc-a");
    always_converts = is_set_to("TEST_ZE_CONVERT", "always");
    drift_ppm = setting("TEST_CLOCK_DRIFT_PPM");
    wrap_ms = setting("TEST_ZE_WRAP_MS");
    nonsense = getenv("TEST_CLOCK_NONSENSE") ?: "";
    (root = NEW(device))->tile = -1;
    for (; tile_count < setting("TEST_ZE_TILES"); tile_count++) (tiles[tile_count] = NEW(device))->tile = tile_count;
    return ZE_RESULT_SUCCESS;
}

API get_drivers(uint32_t *count, ze_driver_handle_t *drivers) {
    static void *the_driver[4], *handle = the_driver;
    REFUSE(!root, UNINITIALIZED);
    return give(count, drivers, &handle, 1);
}

API init_drivers(uint32_t *count, ze_driver_handle_t *drivers, void *kinds) {
    return init(0) ?: get_drivers(count, drivers);
}

API driver_properties(ze_driver_handle_t driver, ze_driver_properties_t *properties) { return ZE_RESULT_SUCCESS; }

API driver_extensions(ze_driver_handle_t driver, uint32_t *count, ze_driver_extension_properties_t *list) {
    *count = 0;
    return ZE_RESULT_SUCCESS;
}

API get_devices(ze_driver_handle_t driver, uint32_t *count, device_t **devices) { return give(count, devices, &root, 1); }

API get_tiles(device_t *device, uint32_t *count, device_t **devices) {
    return give(count, devices, tiles, USE(device, device) == root ? tile_count : 0);
}

API device_properties(device_t *device, ze_device_properties_t *it) {
    bool in_hertz = it->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;
    *it = (ze_device_properties_t){
        it->stype, it->pNext, ZE_DEVICE_TYPE_GPU, .vendorId = 0x8086, .name = "Test Xe", .coreClockRate = CORE_MHZ,
        .flags = USE(device, device) == root ? 0 : ZE_DEVICE_PROPERTY_FLAG_SUBDEVICE,
        .subdeviceId = device == root ? 0 : device->tile, .uuid = {{1, device->tile + 1}},
        .timerResolution = in_hertz ? 1000000000 / TICK_NS : TICK_NS,
        .timestampValidBits = 36, .kernelTimestampValidBits = 32};
    for (int i = 0; getenv("TEST_ZE_UUID") && i < 16; i++) sscanf(getenv("TEST_ZE_UUID") + 2 * i, "%2hhx", &it->uuid.id[i]);
    ip_version_t *version = it->pNext;
    if (version && version->stype == IP_VERSION)
        version->version = flushes_for_host                       ? 12 << 22 | 55 << 14
                           : is_set_to("TEST_ZE_STALLS", "xe2")  ? 20 << 22 | 1 << 14
                           : is_set_to("TEST_ZE_STALLS", "xe3p") ? 35 << 22 | 11 << 14
                                                                 : 12 << 22 | 60 << 14;
    return ZE_RESULT_SUCCESS;
}

API pci_properties(device_t *device, ze_pci_ext_properties_t *properties) {
    REFUSE(properties->stype != ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES, INVALID_ARGUMENT);
    properties->address = (ze_pci_address_ext_t){.domain = 1, .bus = 0x4d};
    properties->maxSpeed = (ze_pci_speed_ext_t){-1, -1, -1};
    return ZE_RESULT_SUCCESS;
}

API queue_groups(device_t *device, uint32_t *count, ze_command_queue_group_properties_t *groups) {
    *count = 2;
    if (!groups) return ZE_RESULT_SUCCESS;
    groups[COPY_GROUP].flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
    groups[COMPUTE_GROUP].flags = groups[COPY_GROUP].flags | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE;
    groups[COPY_GROUP].numQueues = groups[COMPUTE_GROUP].numQueues = 1;
    return ZE_RESULT_SUCCESS;
}

API create_context(ze_driver_handle_t driver, const ze_context_desc_t *description, context_t **context) {
    REFUSE(description->stype != ZE_STRUCTURE_TYPE_CONTEXT_DESC, INVALID_ARGUMENT);
    *context = NEW(context);
    return ZE_RESULT_SUCCESS;
}

API destroy_context(context_t *context) {
    LOCKED;
    if (USE(context, context)->children) FAIL("a context went before %d of its objects", context->children);
    context->type = NULL;
    return ZE_RESULT_SUCCESS;
}

API allocate(context_t *context, size_t bytes, void **memory) {
    LOCKED;
    REFUSE(!bytes || bytes > 1ull << 32, UNSUPPORTED_SIZE);
    USE(context, context)->children++;
    // New memory holds anything.
    *memory = memset(aligned_alloc(4096, (bytes + 4095) & ~4095), 0xa5, bytes);
    return ZE_RESULT_SUCCESS;
}

API allocate_host(context_t *context, const ze_host_mem_alloc_desc_t *host, size_t bytes, size_t alignment, void **memory) {
    REFUSE(host->stype != ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC, INVALID_ARGUMENT);
    return allocate(context, bytes, memory);
}

API allocate_device(context_t *context, const ze_device_mem_alloc_desc_t *description, size_t bytes, size_t alignment,
                    device_t *device, void **memory) {
    REFUSE(description->stype != ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC, INVALID_ARGUMENT);
    USE(device, device);
    return allocate(context, bytes, memory);
}

API allocate_shared(context_t *context, const ze_device_mem_alloc_desc_t *description, const ze_host_mem_alloc_desc_t *host,
                    size_t bytes, size_t alignment, device_t *device, void **memory) {
    return allocate_host(context, host, bytes, alignment, memory);
}

API free_memory(context_t *context, void *memory) {
    LOCKED;
    USE(context, context)->children--;
    free(memory);
    return ZE_RESULT_SUCCESS;
}

API create_physical(context_t *context, device_t *device, ze_physical_mem_desc_t *description, ze_physical_mem_handle_t *memory) {
    REFUSE(description->size % (1 << 16), UNSUPPORTED_SIZE);
    return allocate(context, description->size, (void **)memory);
}

// The handle is passed by value, and each of its bytes has to arrive.
API open_memory(context_t *context, device_t *device, ze_ipc_mem_handle_t handle, ze_ipc_memory_flags_t flags, void **memory) {
    for (int i = 0; i < ZE_MAX_IPC_HANDLE_SIZE; i++) REFUSE(handle.data[i] != i + 1, INVALID_ARGUMENT);
    return allocate(context, 64, memory);
}
