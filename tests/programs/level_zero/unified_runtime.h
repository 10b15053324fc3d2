// Drives Level Zero as the v2 adapter of Unified Runtime does, which is how SYCL and PyTorch reach it.
// Each part names its source in oneapi-src/unified-runtime at 578c2a8, under source/adapters/level_zero/v2/.
#pragma once
#include <stdbool.h>

#include "level_zero/common.h"

enum { EVENT_BURST = 64, MAX_FREE_EVENTS = 1 << 12, OUT_OF_ORDER_LISTS = 4, MAX_BATCHES = 64 };
enum queue_kind { IN_ORDER, OUT_OF_ORDER, BATCHED };

struct queue {
    enum queue_kind kind;
    bool is_profiling;
    // queue_immediate_out_of_order.hpp: an out-of-order queue takes turns among in-order lists.
    ze_command_list_handle_t lists[OUT_OF_ORDER_LISTS];
    int list_count, turn;
    // queue_batched.cpp: commands go into a regular list, which a flush appends to an immediate one.
    ze_command_list_handle_t batches[MAX_BATCHES];
    int flushed;
    ze_event_handle_t free_events[MAX_FREE_EVENTS];
    int free_count;
};

// queue_create.cpp and command_list_cache.cpp: every list is in order.
HELPER struct queue *queue_create(enum queue_kind kind, bool is_profiling) {
    struct queue *queue = calloc(1, sizeof *queue);
    queue->kind = kind;
    queue->is_profiling = is_profiling;
    queue->list_count = kind == OUT_OF_ORDER ? OUT_OF_ORDER_LISTS : 1;
    for (int i = 0; i < queue->list_count; i++) queue->lists[i] = new_immediate(COMPUTE, QUEUE_IN_ORDER);
    return queue;
}

// event_pool.cpp and event_provider_counter.cpp: events are counter-based, have the host's scope, and
// are made in bursts. The one that was released last is used next.
HELPER ze_event_handle_t event_allocate(struct queue *queue) {
    counter_desc_t description = {COUNTER_DESCRIPTION, NULL, COUNTER_ANY_LIST | (queue->is_profiling ? COUNTER_TIMESTAMPS : 0),
                                  ZE_EVENT_SCOPE_FLAG_HOST};
    if (!queue->free_count)
        for (; queue->free_count < EVENT_BURST; queue->free_count++)
            OK(RECENT(zexCounterBasedEventCreate2, context, device, &description, &queue->free_events[queue->free_count]));
    return queue->free_events[--queue->free_count];
}

// event.cpp, release and reset: nothing is waited for, and the driver is not told.
HELPER void event_release(struct queue *queue, ze_event_handle_t event) {
    REQUIRE(queue->free_count < MAX_FREE_EVENTS);
    queue->free_events[queue->free_count++] = event;
}

HELPER ze_command_list_handle_t next_list(struct queue *queue) {
    if (queue->kind != BATCHED) return queue->lists[queue->turn++ % queue->list_count];
    ze_command_list_handle_t *batch = &queue->batches[queue->flushed];
    return *batch ?: (*batch = new_list(COMPUTE, LIST_IN_ORDER));
}

// command_list_manager.cpp, appendKernelLaunchLocked. Either event may be null.
HELPER void enqueue_kernel(struct queue *queue, ze_kernel_handle_t kernel, ze_event_handle_t wait, ze_event_handle_t signal) {
    static ze_result_t (*append)();
    if (!append) append = recent("zeCommandListAppendLaunchKernelWithArguments");
    OK(append(next_list(queue), kernel, one_group, (group_size_t){1, 1, 1}, (void *[]){&counter}, NULL, signal,
              (uint32_t)(wait != NULL), wait ? &wait : NULL));
}

// A launch whose SYCL event is dropped at once, as in `queue.parallel_for(...);`.
HELPER void enqueue_and_release(struct queue *queue, ze_kernel_handle_t kernel) {
    ze_event_handle_t event = event_allocate(queue);
    enqueue_kernel(queue, kernel, NULL, event);
    event_release(queue, event);
}

// queue_immediate_in_order.cpp, enqueueEventsWaitWithBarrierExt. Either event may be null.
HELPER void enqueue_barrier(struct queue *queue, ze_event_handle_t wait, ze_event_handle_t signal) {
    ze_command_list_handle_t list = next_list(queue);
    if (queue->is_profiling) {
        OK(zeCommandListAppendBarrier(list, signal, wait != NULL, wait ? &wait : NULL));
        return;
    }
    if (wait) OK(zeCommandListAppendWaitOnEvents(list, 1, &wait));
    if (signal) OK(zeCommandListAppendSignalEvent(list, signal));
}

// queue_batched.cpp, queueFlushUnlocked.
HELPER void queue_flush(struct queue *queue) {
    if (queue->kind != BATCHED) return;
    ze_command_list_handle_t batch = next_list(queue);
    OK(zeCommandListClose(batch));
    OK(RECENT(zeCommandListImmediateAppendCommandListsExp, queue->lists[0], 1, &batch, NULL, 0, NULL));
    REQUIRE(++queue->flushed < MAX_BATCHES);
}

// queueFinish, of each kind of queue. An immediate list is never reset.
HELPER void queue_finish(struct queue *queue) {
    queue_flush(queue);
    for (int i = 0; i < queue->list_count; i++) OK(RECENT(zeCommandListHostSynchronize, queue->lists[i], FOREVER));
    while (queue->flushed) OK(zeCommandListReset(queue->batches[--queue->flushed]));
}

// event.cpp, urEventWait.
HELPER void event_wait(struct queue *queue, ze_event_handle_t event) {
    queue_flush(queue);
    OK(zeEventHostSynchronize(event, FOREVER));
}

// event.cpp, urEventGetProfilingInfo.
HELPER uint32_t event_ticks(ze_event_handle_t event) {
    ze_kernel_timestamp_result_t times;
    OK(zeEventQueryKernelTimestamp(event, &times));
    return times.global.kernelEnd - times.global.kernelStart;
}
