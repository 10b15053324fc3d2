// Modules and kernels. Any bytes are a native module, which has the kernels that `engine.c` runs.
// A new module takes the addresses of the last one destroyed, and a new kernel its handle.

enum { KERNEL_BYTES = 0x400, MODULE_SLOTS = 64 };

static const char *const kernel_names[] = {"bump", "spin", "nap", "chase", "talk", "ms1", "ms5", "ms100"};
enum { KERNEL_NAMES = sizeof kernel_names / sizeof *kernel_names };
static bool slot_is_taken[MODULE_SLOTS];
static kernel_t *last_destroyed;

API create_module(context_t *context, device_t *device, const ze_module_desc_t *description, module_t **module,
                  ze_module_build_log_handle_t *log) {
    LOCKED;
    REFUSE(!description->inputSize, INVALID_SIZE);
    module_t *it = *module = NEW(module);
    it->binary = memcpy(malloc(it->size = description->inputSize), description->pInputModule, description->inputSize);
    if (description->format == ZE_MODULE_FORMAT_IL_SPIRV)
        REFUSE(!(it->program = build_spirv(it->binary, it->size)), MODULE_BUILD_FAILURE);
    while (slot_is_taken[it->slot]) it->slot++;
    slot_is_taken[it->slot] = true;
    return ZE_RESULT_SUCCESS;
}

API destroy_module(module_t *module) {
    LOCKED;
    if (USE(module, module)->kernels) FAIL("a module went before its kernels");
    slot_is_taken[module->slot] = false;
    module->type = NULL;
    return ZE_RESULT_SUCCESS;
}

API native_binary(module_t *module, size_t *size, uint8_t *binary) {
    *size = USE(module, module)->size;
    if (binary) memcpy(binary, module->binary, *size);
    return ZE_RESULT_SUCCESS;
}

API create_kernel(module_t *module, const ze_kernel_desc_t *description, kernel_t **kernel) {
    LOCKED;
    kernel_t it = {"kernel", USE(module, module), .group = {1, 1, 1}, .argument_count = 1};
    if (module->program) {
        REFUSE(!(it.argument_count = spirv_arguments(module, description->pKernelName)), INVALID_KERNEL_NAME);
    } else {
        while (it.number < KERNEL_NAMES && strcmp(kernel_names[it.number], description->pKernelName)) it.number++;
        REFUSE(it.number == KERNEL_NAMES, INVALID_KERNEL_NAME);
    }
    snprintf(it.name, sizeof it.name, "%s", description->pKernelName);
    *(*kernel = last_destroyed ?: NEW(kernel)) = it;
    last_destroyed = NULL;
    module->kernels++;
    return ZE_RESULT_SUCCESS;
}

API destroy_kernel(kernel_t *kernel) {
    LOCKED;
    USE(kernel, kernel)->module->kernels--;
    (last_destroyed = kernel)->type = NULL;
    return ZE_RESULT_SUCCESS;
}

API set_group_size(kernel_t *kernel, uint32_t x, uint32_t y, uint32_t z) {
    REFUSE(!x || !y || !z || x * y * z > 1024, INVALID_GROUP_SIZE_DIMENSION);
    memcpy(USE(kernel, kernel)->group, (uint32_t[]){x, y, z}, sizeof kernel->group);
    return ZE_RESULT_SUCCESS;
}

API set_argument(kernel_t *kernel, uint32_t index, size_t size, const void *value) {
    REFUSE(index >= USE(kernel, kernel)->argument_count, INVALID_KERNEL_ARGUMENT_INDEX);
    REFUSE(size != sizeof(uint64_t), INVALID_KERNEL_ARGUMENT_SIZE);
    kernel->arguments[index] = *(const uint64_t *)value;
    kernel->given |= 1 << index;
    return ZE_RESULT_SUCCESS;
}

API kernel_properties(kernel_t *kernel, ze_kernel_properties_t *properties) {
    properties->numKernelArgs = USE(kernel, kernel)->argument_count;
    return ZE_RESULT_SUCCESS;
}

static uint64_t base_of(const kernel_t *kernel) {
    return 0x8000fff00000 + kernel->module->slot * 0x4000 + kernel->number * KERNEL_BYTES;
}

API base_address(kernel_t *kernel, uint64_t *base) {
    *base = base_of(USE(kernel, kernel));
    return ZE_RESULT_SUCCESS;
}

API kernel_binary(kernel_t *kernel, size_t *size, uint8_t *binary) {
    USE(kernel, kernel);
    if (binary) memset(binary, 0, *size);
    *size = KERNEL_BYTES;
    return ZE_RESULT_SUCCESS;
}
