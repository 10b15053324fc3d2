// What only SYCL's real runtime asks for. The answers are the least that it accepts.

API api_version(ze_driver_handle_t driver, ze_api_version_t *version) { return *version = ZE_MAKE_VERSION(1, 14), ZE_RESULT_SUCCESS; }

API compute_properties(device_t *device, ze_device_compute_properties_t *properties) {
    *properties = (ze_device_compute_properties_t){properties->stype, properties->pNext, 1024, 1024, 1024, 1024,
                                                   UINT32_MAX, UINT32_MAX, UINT32_MAX, 64 << 10, 1, {16}};
    return ZE_RESULT_SUCCESS;
}

API memory_access(device_t *device, ze_device_memory_access_properties_t *properties) {
    properties->hostAllocCapabilities = properties->deviceAllocCapabilities = properties->sharedSingleDeviceAllocCapabilities =
        ZE_MEMORY_ACCESS_CAP_FLAG_RW | ZE_MEMORY_ACCESS_CAP_FLAG_ATOMIC;
    return ZE_RESULT_SUCCESS;
}

// All memory counts as shared.
API allocation_properties(context_t *context, const void *memory, ze_memory_allocation_properties_t *properties, device_t **device) {
    properties->type = ZE_MEMORY_TYPE_SHARED;
    properties->pageSize = 4096;
    if (device) *device = root;
    return ZE_RESULT_SUCCESS;
}

API free_by_policy(context_t *context, const ze_memory_free_ext_desc_t *policy, void *memory) { return free_memory(context, memory); }

// For a call that may leave its answer blank, or that has nothing to do here.
API succeed(void) { return ZE_RESULT_SUCCESS; }

// For a list of properties that may be empty.
API none(void *object, uint32_t *count, void *list) { return *count = 0, ZE_RESULT_SUCCESS; }
