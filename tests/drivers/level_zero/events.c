// Events, their pools, and fences.

// What the timestamps of an event hold until it is signalled.
static const signal_t cleared = {false, {{1, 1}, {1, 1}}};

static signal_t *new_signal(void) { return memcpy(malloc(sizeof cleared), &cleared, sizeof cleared); }

API await(const signal_t *signal, uint64_t timeout_ns);

static bool is_counter_based(const event_t *event) { return event->mode == CONVERTED || event->mode == COUNTER_BASED; }

// NEO event/event.cpp, initializeSizeParameters: an event takes 64 bytes, and a pool whole pages.
static long pool_bytes(const pool_t *pool) { return (pool->count * 64l + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES; }

API create_pool(context_t *context, const ze_event_pool_desc_t *description, uint32_t device_count, device_t **devices,
                pool_t **pool) {
    LOCKED;
    statistics.pools_begun++;
    if (setting("TEST_ZE_POOL_MS")) await(&cleared, setting("TEST_ZE_POOL_MS") * 1000000);
    uint32_t flags = description->flags;
    REFUSE(description->stype != ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, INVALID_ARGUMENT);
    REFUSE(flags & ZE_EVENT_POOL_FLAG_IPC && flags & ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP, INVALID_ARGUMENT);
    REFUSE(!description->count, INVALID_SIZE);
    for (uint32_t i = 0; i < device_count; i++) USE(device, devices[i]);
    USE(context, context)->children++;
    *(*pool = NEW(pool)) = (pool_t){"pool", context, flags, description->count, calloc(description->count, sizeof(void *))};
    count_memory(pool_bytes(*pool));
    return ZE_RESULT_SUCCESS;
}

API destroy_pool(pool_t *pool) {
    LOCKED;
    USE(pool, pool)->context->children--;
    count_memory(-pool_bytes(pool));
    for (uint32_t i = 0; i < pool->count; i++)
        if (pool->events[i]) pool->events[i]->type = NULL;
    pool->type = NULL;
    return ZE_RESULT_SUCCESS;
}

API pool_flags(pool_t *pool, ze_event_pool_flags_t *flags) {
    *flags = USE(pool, pool)->flags;
    return ZE_RESULT_SUCCESS;
}

#include "../events_made.h"

API create_event(pool_t *pool, const ze_event_desc_t *description, event_t **made) {
    LOCKED;
    REFUSE(description->stype != ZE_STRUCTURE_TYPE_EVENT_DESC || description->index >= USE(pool, pool)->count, INVALID_ARGUMENT);
    if (pool->events[description->index]) FAIL("two events have one place in their pool");
    events_made++;
    event_t *event = *made = pool->events[description->index] = NEW(event);
    *event = (event_t){"event", pool->context, pool, description->index, description->signal,
                       .has_times = pool->flags & ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP,
                       .is_host_visible = pool->flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
                       // NEO event/event_impl.inl, Event::create: a shared pool's events are never converted.
                       .mode = pool->flags & ZE_EVENT_POOL_FLAG_IPC ? EXEMPT : CONVERTIBLE,
                       .now = &event->in_pool, .in_pool = cleared};
    return ZE_RESULT_SUCCESS;
}

// NEO event/event_impl.inl, queryCounterBasedEventStatus: until its first use, it reads as signalled.
API create_counter_event(context_t *context, device_t *device, const counter_desc_t *description, event_t **event) {
    *(*event = NEW(event)) = (event_t){"event", USE(context, context), .scope = description->signal,
                                       .counter_flags = description->flags, .has_times = description->flags & COUNTER_TIMESTAMPS,
                                       .is_host_visible = true, .mode = COUNTER_BASED, .now = new_signal()};
    (*event)->now->is_signalled = true;
    return ZE_RESULT_SUCCESS;
}

API destroy_event(event_t *event) {
    LOCKED;
    if (USE(event, event)->pool) event->pool->events[event->index] = NULL;
    event->type = NULL;
    return ZE_RESULT_SUCCESS;
}

// NEO event/event.cpp, disableImplicitCounterBasedMode: from now on it is a plain pool event.
static void exempt(event_t *event) {
    if (event->mode == COUNTER_BASED) return;
    event->mode = always_converts ? CONVERTIBLE : EXEMPT;
    event->now = &event->in_pool;
    event->spins = false;
}

// NEO event/event.cpp, unsetCmdQueue: a reset, or a query that succeeds, writes to the event's list.
static void leave_list(event_t *event) {
    if (event->list && !event->list->type) FAIL("an event wrote to its list after that was destroyed");
    event->list = NULL;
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

// NEO event/event_impl.inl, synchronizeTimestampCompletionWithTimeout: a query that should return at
// once waits for the timestamps instead, for five seconds at most.
API block_on(const signal_t *signal) {
    if (signal->is_signalled) return ZE_RESULT_SUCCESS;
    ++*(is_program_thread() ? &statistics.blocked_program_queries : &statistics.blocked_agent_queries);
    ze_result_t result = await(signal, 5000000000);
    statistics.timed_out_queries += result != ZE_RESULT_SUCCESS;
    return result;
}

// NEO event/event_impl.inl, queryStatus and queryCounterBasedEventStatus. Up to release 26.09,
// hostSynchronize spins in the same way, whatever its timeout.
API status_of(event_t *event, uint64_t timeout_ns) {
    signal_t *signal = on_host(event);
    statistics.program_queries += is_program_thread();
    if (event->cache == SEEN) return ZE_RESULT_SUCCESS;
    ze_result_t result = event->spins && timeout_ns != UINT64_MAX ? block_on(signal) : await(signal, timeout_ns);
    // NEO event/event_impl.inl, handleSuccessfulHostSynchronization: so a query changes the event.
    if (result || signal != event->now) return result;
    if (event->cache == UNSEEN) event->cache = SEEN;
    leave_list(event);
    return ZE_RESULT_SUCCESS;
}

API query_event(event_t *event) {
    LOCKED;
    return status_of(event, 0);
}

// What kernels have printed waits in the device's memory.
static int unprinted_lines;

static void print_lines(void) {
    for (; unprinted_lines; unprinted_lines--) puts("kernel 1");
    fflush(stdout);
}

API drain(queue_t *queue, uint64_t timeout_ns);

API wait_for_event(event_t *event, uint64_t timeout_ns) {
    LOCKED;
    list_t *list = USE(event, event)->list;
    ze_result_t result = status_of(event, timeout_ns);
    if (result) return result;
    // NEO event/event_impl.inl, hostSynchronize: it prints for the kernel that signalled this event,
    // and a counter-based event's flush goes behind all that has been submitted.
    if (event->prints) print_lines();
    event->prints = false;
    if (flushes_for_host && is_counter_based(event) && list && list->type) drain(list->queue, UINT64_MAX);
    return ZE_RESULT_SUCCESS;
}

API signal_event(event_t *event) {
    LOCKED;
    REFUSE(is_counter_based(USE(event, event)), UNSUPPORTED_FEATURE);
    on_host(event)->is_signalled = true;
    return pthread_cond_broadcast(&changed);
}

// NEO event/event_impl.inl, reset: it undoes a conversion, and keeps an exemption.
API reset_event(event_t *event) {
    LOCKED;
    REFUSE(!USE(event, event)->pool, UNSUPPORTED_FEATURE);
    // NEO cmdlist/cmdlist_hw_xehp_and_later.inl, appendLaunchKernelWithParams: an in-order list goes
    // on by waiting for its last command's pool event.
    if (event->list && event->list->in_order && !is_counter_based(event) && !event->now->is_signalled)
        FAIL("a list may wait for ever for an event that was reset");
    on_host(event);
    *(event->now = &event->in_pool) = cleared;
    if (event->mode == CONVERTED) event->mode = CONVERTIBLE;
    if (event->cache != NEVER_CACHED) event->cache = UNSEEN;
    event->spins = false;
    leave_list(event);
    return ZE_RESULT_SUCCESS;
}

// NEO event/event_impl.inl, queryKernelTimestamp: a counter-based event is not asked for its status
// first, and timestamps that are not there yet are waited for.
API event_times(event_t *event, ze_kernel_timestamp_result_t *times) {
    LOCKED;
    if (!USE(event, event)->has_times) FAIL("an event without timestamps was asked for them");
    signal_t *signal = on_host(event);
    ze_result_t result = (is_counter_based(event) ? ZE_RESULT_SUCCESS : status_of(event, 0)) ?: block_on(signal);
    if (!result) *times = signal->times;
    return result;
}

// There is one result for each partition, and so here one.
API event_partition_times(event_t *event, device_t *device, uint32_t *count, ze_kernel_timestamp_result_t *times) {
    if (*count != 1) return *count = 1, ZE_RESULT_SUCCESS;
    return event_times(event, times);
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

API query_fence(fence_t *fence) { return wait_for_fence(fence, 0); }
