// Events, their pools, and fences.

// What the timestamps of an event hold until it is signalled.
static const signal_t cleared = {false, {{1, 1}, {1, 1}}};

static signal_t *new_signal(void) { return memcpy(malloc(sizeof cleared), &cleared, sizeof cleared); }

API create_pool(context_t *context, const ze_event_pool_desc_t *description, uint32_t device_count, device_t **devices,
                pool_t **pool) {
    LOCKED;
    uint32_t flags = description->flags;
    REFUSE(description->stype != ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, INVALID_ARGUMENT);
    REFUSE(flags & ZE_EVENT_POOL_FLAG_IPC && flags & ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP, INVALID_ARGUMENT);
    REFUSE(!description->count, INVALID_SIZE);
    for (uint32_t i = 0; i < device_count; i++) USE(device, devices[i]);
    USE(context, context)->children++;
    *(*pool = NEW(pool)) = (pool_t){"pool", context, flags, description->count, calloc(description->count, sizeof(void *))};
    return ZE_RESULT_SUCCESS;
}

API destroy_pool(pool_t *pool) {
    LOCKED;
    USE(pool, pool)->context->children--;
    for (uint32_t i = 0; i < pool->count; i++)
        if (pool->events[i]) pool->events[i]->type = NULL;
    pool->type = NULL;
    return ZE_RESULT_SUCCESS;
}

API pool_flags(pool_t *pool, ze_event_pool_flags_t *flags) {
    *flags = USE(pool, pool)->flags;
    return ZE_RESULT_SUCCESS;
}

API create_event(pool_t *pool, const ze_event_desc_t *description, event_t **event) {
    LOCKED;
    REFUSE(description->stype != ZE_STRUCTURE_TYPE_EVENT_DESC || description->index >= USE(pool, pool)->count, INVALID_ARGUMENT);
    if (pool->events[description->index]) FAIL("two events have one place in their pool");
    *(*event = pool->events[description->index] = NEW(event)) = (event_t){
        "event", pool->context, pool, description->index, pool->flags & ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP,
        pool->flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE, new_signal()};
    return ZE_RESULT_SUCCESS;
}

API create_counter_event(context_t *context, device_t *device, const counter_desc_t *description, event_t **event) {
    *(*event = NEW(event)) = (event_t){"event", USE(context, context), .has_times = description->flags & COUNTER_TIMESTAMPS,
                                       .is_host_visible = true, .now = new_signal()};
    (*event)->now->is_signalled = true;
    return ZE_RESULT_SUCCESS;
}

API destroy_event(event_t *event) {
    LOCKED;
    if (USE(event, event)->pool) event->pool->events[event->index] = NULL;
    event->type = NULL;
    return ZE_RESULT_SUCCESS;
}

static signal_t *on_host(event_t *event) {
    if (!USE(event, event)->is_host_visible) FAIL("the host used an event that it cannot see");
    return event->now;
}

API await(const signal_t *signal, uint64_t timeout_ns) {
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec += timeout_ns / 1000000000 + (end.tv_nsec + timeout_ns % 1000000000) / 1000000000;
    end.tv_nsec = (end.tv_nsec + timeout_ns % 1000000000) % 1000000000;
    while (!signal->is_signalled && timeout_ns && !pthread_cond_timedwait(&changed, &lock, &end)) {}
    return signal->is_signalled ? ZE_RESULT_SUCCESS : ZE_RESULT_NOT_READY;
}

API wait_for_event(event_t *event, uint64_t timeout_ns) {
    LOCKED;
    return await(on_host(event), timeout_ns);
}

API query_event(event_t *event) { return wait_for_event(event, 0); }

API signal_event(event_t *event) {
    LOCKED;
    REFUSE(!USE(event, event)->pool, UNSUPPORTED_FEATURE);
    on_host(event)->is_signalled = true;
    return pthread_cond_broadcast(&changed);
}

API reset_event(event_t *event) {
    LOCKED;
    REFUSE(!USE(event, event)->pool, UNSUPPORTED_FEATURE);
    *on_host(event) = cleared;
    return ZE_RESULT_SUCCESS;
}

API event_times(event_t *event, ze_kernel_timestamp_result_t *times) {
    LOCKED;
    if (!USE(event, event)->has_times) FAIL("an event without timestamps was asked for them");
    if (!event->pool && !event->now->is_signalled) FAIL("this query of a counter-based event would block");
    if (!on_host(event)->is_signalled) return ZE_RESULT_NOT_READY;
    *times = event->now->times;
    return ZE_RESULT_SUCCESS;
}

API create_fence(queue_t *queue, const ze_fence_desc_t *description, fence_t **fence) {
    *fence = NEW(fence);
    return ZE_RESULT_SUCCESS;
}

API destroy_fence(fence_t *fence) {
    USE(fence, fence)->type = NULL;
    return ZE_RESULT_SUCCESS;
}

API reset_fence(fence_t *fence) {
    LOCKED;
    USE(fence, fence)->now = cleared;
    return ZE_RESULT_SUCCESS;
}

API wait_for_fence(fence_t *fence, uint64_t timeout_ns) {
    LOCKED;
    return await(&USE(fence, fence)->now, timeout_ns);
}
