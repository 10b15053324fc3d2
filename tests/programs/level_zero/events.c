// Launches of `nap` with every kind of event, on every kind of list. Each case takes the kind of
// event, and ends by saying how many launches ran.
#include <stdbool.h>

#include "level_zero/common.h"

enum { ROUNDS = 12 };

static ze_kernel_handle_t nap;
static struct event event;
static bool in_order;

// none, plain, timed, hidden (from the host), shared (between processes), counter, timed-counter. Lists
// are in order for a counter-based event, and if the kind ends in "-in-order".
static void begin(const char *kind) {
    in_order = strstr(kind, "counter") || strstr(kind, "-in-order");
    open_device();
    nap = new_kernel("nap");
    if (strstr(kind, "counter")) {
        counter_desc_t description = {COUNTER_DESCRIPTION, NULL, COUNTER_ANY_LIST | (kind[0] == 't' ? COUNTER_TIMESTAMPS : 0)};
        OK(RECENT(zeEventCounterBasedCreate, context, device, &description, &event.handle));
    } else if (strcmp(kind, "none")) {
        event = new_event(kind[0] == 'p' ? PLAIN : kind[0] == 't' ? TIMED : kind[0] == 's' ? PLAIN | ZE_EVENT_POOL_FLAG_IPC : 0);
    }
}

// The driver aborts if anything is left in the context.
static void end(void) {
    say("counter", *counter);
    if (event.handle) OK(zeEventDestroy(event.handle));
    if (event.pool) OK(zeEventPoolDestroy(event.pool));
    OK(zeKernelDestroy(nap));
    OK(zeModuleDestroy(module));
    OK(zeMemFree(context, counter));
    OK(zeContextDestroy(context));
}

// Sees the event by polling, so that nothing but the reset tells a profiler to read it.
static void poll_and_reset(const char *kind, int launches) {
    while (zeEventQueryStatus(event.handle) == ZE_RESULT_NOT_READY) {}
    REQUIRE(*counter == launches);
    if (kind[0] == 't') {
        ze_kernel_timestamp_result_t times;
        OK(zeEventQueryKernelTimestamp(event.handle, &times));
        REQUIRE((uint32_t)(times.global.kernelEnd - times.global.kernelStart) == launches * NAP_TICKS);
    }
    if (event.pool) OK(zeEventHostReset(event.handle));
}

static ze_command_list_handle_t immediate(void) { return new_immediate(COMPUTE, in_order || !event.handle ? QUEUE_IN_ORDER : 0); }
static ze_command_list_handle_t regular(void) { return new_list(COMPUTE, in_order ? LIST_IN_ORDER : 0); }

static void reset_by_host(ARGS) {
    begin(args[0]);
    ze_command_list_handle_t list = immediate();
    for (int round = 1; round <= ROUNDS; round++) {
        launch(list, nap, event.handle);
        poll_and_reset(args[0], round);
    }
    OK(zeCommandListDestroy(list));
    end();
}

// All of it is appended before any of it runs.
static void append_behind_a_gate(int resets) {
    ze_command_list_handle_t list = immediate();
    struct event gate = close_gate(list);
    for (int round = 0; round < ROUNDS; round++) {
        launch(list, nap, event.handle);
        if (!resets) continue;
        OK(zeCommandListAppendWaitOnEvents(list, 1, &event.handle));
        OK(zeCommandListAppendEventReset(list, event.handle));
    }
    OK(zeEventHostSignal(gate.handle));
    OK(RECENT(zeCommandListHostSynchronize, list, FOREVER));
    OK(zeCommandListDestroy(list));
    OK(zeEventPoolDestroy(gate.pool));
    end();
}

static void reset_by_device(ARGS) {
    begin(args[0]);
    append_behind_a_gate(1);
}

static void never_reset(ARGS) {
    begin(args[0]);
    append_behind_a_gate(0);
}

// The event is still signalled from the last round while the next is held back.
static void stale(ARGS) {
    begin(args[0]);
    ze_command_list_handle_t list = immediate();
    for (int round = 0; round < 3; round++) {
        struct event gate = close_gate(list);
        launch(list, nap, event.handle);
        sleep_ms(120);
        OK(zeEventHostSignal(gate.handle));
        finish(list);
        OK(zeEventPoolDestroy(gate.pool));
    }
    OK(zeCommandListDestroy(list));
    end();
}

// A regular list of two launches, executed again each time that its last event is seen.
static void executed_in_turn(ARGS) {
    begin(args[0]);
    ze_command_queue_handle_t queue = new_queue(COMPUTE);
    ze_command_list_handle_t list = regular();
    for (int recording = 0, launches = 0; recording < 2; recording++) {
        launch(list, nap, NULL);
        launch(list, nap, event.handle);
        OK(zeCommandListClose(list));
        for (int round = 0; round < ROUNDS / 2; round++) {
            OK(zeCommandQueueExecuteCommandLists(queue, 1, &list, NULL));
            poll_and_reset(args[0], launches += 2);
        }
        OK(zeCommandListReset(list));
    }
    OK(zeCommandListDestroy(list));
    OK(zeCommandQueueDestroy(queue));
    end();
}

// A regular list that resets its own event between two launches, with a fence after each execution.
static void reset_in_the_list(ARGS) {
    begin(args[0]);
    ze_command_queue_handle_t queue = new_queue(COMPUTE);
    ze_command_list_handle_t list = regular();
    ze_fence_handle_t fence;
    OK(zeFenceCreate(queue, &(ze_fence_desc_t){ZE_STRUCTURE_TYPE_FENCE_DESC}, &fence));
    for (int i = 0; i < 2; i++) {
        launch(list, nap, event.handle);
        OK(zeCommandListAppendWaitOnEvents(list, 1, &event.handle));
        OK(zeCommandListAppendEventReset(list, event.handle));
    }
    OK(zeCommandListClose(list));
    for (int round = 0; round < ROUNDS; round++) {
        OK(zeCommandQueueExecuteCommandLists(queue, 1, &list, fence));
        OK(zeFenceHostSynchronize(fence, FOREVER));
        OK(zeFenceReset(fence));
    }
    OK(zeFenceDestroy(fence));
    OK(zeCommandListDestroy(list));
    OK(zeCommandQueueDestroy(queue));
    end();
}

// executed_at_once KIND queue|immediate: bursts of executions, none of which can begin before the
// last is submitted. Each call has the list twice.
static void executed_at_once(ARGS) {
    begin(args[0]);
    ze_command_queue_handle_t queue = new_queue(COMPUTE);
    ze_command_list_handle_t list = regular(), twice[] = {list, list}, host = immediate();
    struct event gate = close_gate(list);
    launch(list, nap, NULL);
    launch(list, nap, event.handle);
    OK(zeCommandListClose(list));
    for (int burst = 0; burst < 3; burst++) {
        for (int call = 0; call < 4; call++) {
            if (args[1][0] == 'q') OK(zeCommandQueueExecuteCommandLists(queue, 2, twice, NULL));
            else OK(RECENT(zeCommandListImmediateAppendCommandListsExp, host, 2, twice, NULL, 0, NULL));
        }
        OK(zeEventHostSignal(gate.handle));
        OK(zeCommandQueueSynchronize(queue, FOREVER));
        OK(RECENT(zeCommandListHostSynchronize, host, FOREVER));
        OK(zeEventHostReset(gate.handle));
    }
    OK(zeCommandListDestroy(list));
    OK(zeCommandListDestroy(host));
    OK(zeCommandQueueDestroy(queue));
    OK(zeEventPoolDestroy(gate.pool));
    end();
}

// The program reads each launch's timestamps in the two other ways: by a copy on the device, which
// is appended before any launch has run, and for each partition.
static void read_by_device(ARGS) {
    begin(args[0]);
    ze_command_list_handle_t list = immediate();
    ze_kernel_timestamp_result_t *times = shared_memory((ROUNDS + 1) * sizeof *times);
    struct event gate = close_gate(list);
    for (int round = 0; round < ROUNDS; round++) {
        launch(list, nap, event.handle);
        OK(zeCommandListAppendQueryKernelTimestamps(list, 1, &event.handle, times + round, NULL, NULL, 1, &event.handle));
        if (event.pool) OK(zeCommandListAppendEventReset(list, event.handle));
    }
    launch(list, nap, event.handle);
    OK(zeEventHostSignal(gate.handle));
    OK(RECENT(zeCommandListHostSynchronize, list, FOREVER));
    uint32_t count = 0;
    OK(zeEventQueryTimestampsExp(event.handle, device, &count, NULL));
    OK(zeEventQueryTimestampsExp(event.handle, device, &count, times + ROUNDS));
    for (int i = 0; i <= ROUNDS; i++) REQUIRE(times[i].global.kernelEnd - times[i].global.kernelStart == (i + 1) * NAP_TICKS);
    OK(zeCommandListDestroy(list));
    OK(zeEventPoolDestroy(gate.pool));
    OK(zeMemFree(context, times));
    end();
}

// Asks about an event whose kernel cannot have run. Without timestamps, that never blocks.
static void polled_early(ARGS) {
    begin(args[0]);
    ze_command_list_handle_t list = immediate();
    struct event gate = close_gate(list);
    launch(list, nap, event.handle);
    say("status", zeEventQueryStatus(event.handle));
    say("blocked", statistics().blocked_program_queries);
    OK(zeEventHostSignal(gate.handle));
    OK(zeCommandListDestroy(list));
    OK(zeEventPoolDestroy(gate.pool));
    end();
}

CASES(CASE(read_by_device), CASE(polled_early), CASE(reset_by_host), CASE(reset_by_device), CASE(never_reset), CASE(stale), CASE(executed_in_turn),
      CASE(reset_in_the_list), CASE(executed_at_once))
