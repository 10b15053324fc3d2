// Stall sampling. A device's one metric group has the device's own handle.

enum { REPORT_BYTES = 64 };

struct _zet_metric_streamer_handle_t {
    const char *type;
    device_t *device;
    bool has_dropped;
    size_t filled;
    uint8_t reports[8192 * REPORT_BYTES];
};

static void put_bits(uint8_t *report, int first, int count, uint64_t value) {
    for (int bit = 0; bit < count; bit++) report[(first + bit) / 8] |= (value >> bit & 1) << (first + bit) % 8;
}

static void report_stall(device_t *tile, uint64_t address, int active, int sbid) {
    streamer_t *streamer = tile->streamer;
    if (!streamer || streamer->filled == sizeof streamer->reports) return;
    uint8_t *report = memset(streamer->reports + streamer->filled, 0, REPORT_BYTES);
    int width = is_set_to("TEST_ZE_STALLS", "xe3p") ? 61 : 29;
    put_bits(report, 0, width, address >> 3);
    put_bits(report, width + (is_set_to("TEST_ZE_STALLS", "pvc") ? 0 : 72), 8, active);
    put_bits(report, width + 48, 8, sbid);
    streamer->filled += REPORT_BYTES;
}

// Each run of a kernel leaves the same samples on each tile that it runs on.
static void sample(device_t *device, uint64_t base) {
    bool spans_tiles = device == root && tile_count;
    for (uint32_t i = 0; i < (spans_tiles ? tile_count : 1); i++) {
        report_stall(spans_tiles ? tiles[i] : device, base, 3, 0);
        report_stall(spans_tiles ? tiles[i] : device, base + 0x20, 1, 200);
    }
}

// For a program that has its kernels on another driver.
void test_ze_run_kernel(uint64_t base) {
    LOCKED;
    sample(root, base);
}

API get_groups(device_t *device, uint32_t *count, zet_metric_group_handle_t *groups) {
    REFUSE(!setting("ZET_ENABLE_METRICS"), UNINITIALIZED);
    USE(device, device);
    return give(count, groups, &device, getenv("TEST_ZE_STALLS") && !is_set_to("TEST_ZE_STALLS", "denied"));
}

API group_properties(zet_metric_group_handle_t group, zet_metric_group_properties_t *properties) {
    strcpy(properties->name, "EuStallSampling");
    properties->samplingType = ZET_METRIC_GROUP_SAMPLING_TYPE_FLAG_TIME_BASED;
    properties->metricCount = is_set_to("TEST_ZE_STALLS", "pvc") ? 10 : 11;
    return ZE_RESULT_SUCCESS;
}

API activate(context_t *context, device_t *device, uint32_t count, zet_metric_group_handle_t *groups) {
    LOCKED;
    USE(context, context);
    REFUSE(count && (void *)groups[0] != device, INVALID_ARGUMENT);
    if (!count && device->streamer) FAIL("a group was deactivated under its streamer");
    USE(device, device)->is_active = count;
    return ZE_RESULT_SUCCESS;
}

API open_streamer(context_t *context, device_t *device, zet_metric_group_handle_t group,
                  zet_metric_streamer_desc_t *description, event_t *notification, streamer_t **streamer) {
    LOCKED;
    if (device == root && tile_count) FAIL("streams with multi-tile headers are not implemented");
    REFUSE(description->stype != ZET_STRUCTURE_TYPE_METRIC_STREAMER_DESC, INVALID_ARGUMENT);
    if (!USE(device, device)->is_active) return ZE_RESULT_NOT_READY;
    REFUSE(device->streamer, HANDLE_OBJECT_IN_USE);
    REFUSE(is_set_to("TEST_ZE_STALLS", "busy"), UNKNOWN);
    // NEO shared/source/os_interface/linux/ioctl_helper_prelim.cpp, perfOpenEuStallStream: the period
    // is 1 to 7 times 251 cycles of the core's clock, but is converted by the timestamps' clock.
    uint32_t units = description->samplingPeriod / TICK_NS / 251;
    description->samplingPeriod = (units < 1 ? 1 : units > 7 ? 7 : units) * 251 * TICK_NS;
    (*streamer = device->streamer = NEW(streamer))->device = device;
    return ZE_RESULT_SUCCESS;
}

API read_streamer(streamer_t *streamer, uint32_t most, size_t *size, uint8_t *reports) {
    LOCKED;
    USE(streamer, streamer);
    if (!*size) return *size = sizeof streamer->reports, ZE_RESULT_SUCCESS;
    if (streamer->filled && setting("TEST_ZE_DROP") && !streamer->has_dropped) {
        streamer->has_dropped = true;
        return *size = 0, ZE_RESULT_WARNING_DROPPED_DATA;
    }
    *size = *size < streamer->filled ? *size / REPORT_BYTES * REPORT_BYTES : streamer->filled;
    memcpy(reports, streamer->reports, *size);
    memmove(streamer->reports, streamer->reports + *size, streamer->filled -= *size);
    return ZE_RESULT_SUCCESS;
}

API close_streamer(streamer_t *streamer) {
    LOCKED;
    USE(streamer, streamer)->device->streamer = NULL;
    streamer->type = NULL;
    return ZE_RESULT_SUCCESS;
}
