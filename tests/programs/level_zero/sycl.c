// What SYCL programs do, by way of Unified Runtime.
#include <unistd.h>

#include "level_zero/unified_runtime.h"

// The kind is in-order, out-of-order or batched, with "-profiling" behind it for events with timestamps.
static struct queue *begin(const char *kind) {
    open_device();
    return queue_create(kind[0] == 'i' ? IN_ORDER : kind[0] == 'o' ? OUT_OF_ORDER : BATCHED, strstr(kind, "-profiling"));
}

static struct event hold(struct queue *queue) {
    struct event gate = new_event(PLAIN);
    for (int i = 0; i < queue->list_count; i++) enqueue_barrier(queue, gate.handle, NULL);
    return gate;
}

static void say_blocked(void) {
    say("blocked_program_queries", statistics().blocked_program_queries);
    say("timed_out_queries", statistics().timed_out_queries);
}

// chain KIND: launches of `nap` that each wait for the one before, and are all enqueued before any runs.
// Most events are released and reused at once. Some are kept, and waited for and read later.
static void chain(ARGS) {
    enum { LAUNCHES = 24, KEPT_EVERY = 5 };
    struct queue *queue = begin(args[0]);
    ze_kernel_handle_t nap = new_kernel("nap");
    ze_event_handle_t events[LAUNCHES];
    for (int round = 0; round < 2; round++) {
        struct event gate = hold(queue);
        for (int i = 0; i < LAUNCHES; i++) {
            enqueue_kernel(queue, nap, i ? events[i - 1] : NULL, events[i] = event_allocate(queue));
            if (i && (i - 1) % KEPT_EVERY) event_release(queue, events[i - 1]);
            if (i % 7 == 6) queue_flush(queue);
        }
        // The agent's thread gets to see the backlog.
        sleep_ms(round ? 0 : 120);
        OK(zeEventHostSignal(gate.handle));
        for (int i = 0; i < LAUNCHES; i += KEPT_EVERY) {
            event_wait(queue, events[i]);
            if (queue->is_profiling) REQUIRE(event_ticks(events[i]) == (round * LAUNCHES + i + 1) * NAP_TICKS);
        }
        queue_finish(queue);
        if (queue->is_profiling) REQUIRE(event_ticks(events[0]) == (round * LAUNCHES + 1) * NAP_TICKS);
    }
    say("counter", *counter);
    say_blocked();
    if (!getenv("TEST_ZE_CONVERT")) say("blocked_agent_queries", statistics().blocked_agent_queries);
}

// read_early KIND: reads a kernel's times without waiting first, which the driver does for it.
static void read_early(ARGS) {
    struct queue *queue = begin(args[0]);
    ze_event_handle_t event = event_allocate(queue);
    enqueue_kernel(queue, new_kernel("ms5"), NULL, event);
    say("ticks", event_ticks(event));
}

// costs KIND events|none: what 100 launches cost the device.
static void costs(ARGS) {
    struct queue *queue = begin(args[0]);
    ze_kernel_handle_t bump = new_kernel("bump");
    for (int i = 0; i < 100; i++)
        if (args[1][0] == 'e') enqueue_and_release(queue, bump);
        else enqueue_kernel(queue, bump, NULL, NULL);
    queue_finish(queue);
    say("submissions", statistics().submissions);
    say("flushes", statistics().flushes);
    say("fenced_kernels", statistics().fenced_kernels);
}

// prints KIND: a kernel's output comes before that of the host which has waited for it.
static void prints(ARGS) {
    struct queue *queue = begin(args[0]);
    ze_event_handle_t event = event_allocate(queue);
    enqueue_kernel(queue, new_kernel("talk"), NULL, event);
    event_wait(queue, event);
    say("host", 2);
}

// memory KIND BURSTS: bursts of 1,000 launches that reuse one event, each enqueued before any runs.
static void memory(ARGS) {
    struct queue *queue = begin(args[0]);
    ze_kernel_handle_t bump = new_kernel("bump");
    for (int burst = 0; burst < atoi(args[1]); burst++) {
        struct event gate = hold(queue);
        for (int i = 0; i < 1000; i++) enqueue_and_release(queue, bump);
        OK(zeEventHostSignal(gate.handle));
        queue_finish(queue);
        OK(zeEventPoolDestroy(gate.pool));
        if (!burst) say("first_bytes", statistics().peak_device_bytes);
    }
    say("peak_bytes", statistics().peak_device_bytes);
    say("counter", *counter);
}

// Goes on working while a query of the agent's is blocked, which TEST_ZE_CONVERT brings about. Had that
// query held the program up, it would have timed out.
static void beside_a_blocked_query(ARGS) {
    struct queue *held = begin("in-order"), *other = queue_create(IN_ORDER, true);
    ze_kernel_handle_t bump = new_kernel("bump");
    struct event gate = hold(held);
    enqueue_kernel(held, bump, NULL, NULL);
    while (!statistics().blocked_agent_queries) sleep_ms(5);
    for (int i = 0; i < 10; i++) {
        enqueue_and_release(held, bump);
        ze_event_handle_t event = event_allocate(other);
        enqueue_kernel(other, bump, NULL, event);
        event_wait(other, event);
        event_ticks(event);
        OK(zeEventPoolDestroy(new_event(PLAIN).pool));
    }
    OK(zeEventHostSignal(gate.handle));
    queue_finish(held);
    say("counter", *counter);
    say_blocked();
}

static long long main_returned_ns;

static void at_exit(void) {
    say_blocked();
    say("blocked_agent_queries", statistics().blocked_agent_queries);
    say("exit_ns", now_ns() - main_returned_ns);
}

// hangs KIND MS: one kernel ends and the next never does; the program exits so long afterwards. Our exit
// handler runs after the agent's, which its first launch registers.
static void hangs(ARGS) {
    struct queue *queue = begin(args[0]);
    atexit(at_exit);
    enqueue_and_release(queue, new_kernel("bump"));
    enqueue_and_release(queue, new_kernel("spin"));
    while (!*(volatile int *)counter) sleep_ms(1);
    sleep_ms(atoi(args[1]));
    main_returned_ns = now_ns();
}

// The four cases that follow say how long their part took, which a blocking query would multiply.
static long long began_ns;
static void say_time(void) { say("time_ns", now_ns() - began_ns); }

// Steps in which the host's work hides behind long kernels.
static void step(ARGS) {
    struct queue *queue = begin("in-order");
    ze_kernel_handle_t slow = new_kernel("ms100"), bump = new_kernel("bump");
    began_ns = now_ns();
    for (int step = 0; step < 5; step++) {
        for (int i = 0; i < 4; i++) enqueue_kernel(queue, slow, NULL, NULL);
        for (int i = 0; i < 100; i++) usleep(3500), enqueue_kernel(queue, bump, NULL, NULL);
        queue_finish(queue);
    }
    say_time();
}

// A wait for a short kernel that has long ones behind it.
static void wait_early(ARGS) {
    struct queue *queue = begin("in-order");
    ze_kernel_handle_t quick = new_kernel("ms1"), slow = new_kernel("ms100");
    began_ns = now_ns();
    ze_event_handle_t event = event_allocate(queue);
    enqueue_kernel(queue, quick, NULL, event);
    for (int i = 0; i < 10; i++) enqueue_kernel(queue, slow, NULL, NULL);
    event_wait(queue, event);
    say_time();
    queue_finish(queue);
}

// The host opens a gate that kernels have been waiting at.
static void gate(ARGS) {
    struct queue *queue = begin("in-order");
    ze_kernel_handle_t quick = new_kernel("ms1");
    struct event gate = hold(queue);
    for (int i = 0; i < 3; i++) enqueue_kernel(queue, quick, NULL, NULL);
    sleep_ms(100);
    began_ns = now_ns();
    OK(zeEventHostSignal(gate.handle));
    queue_finish(queue);
    say_time();
}

// Launches on a profiling queue, which reuse one event.
static void profiled(ARGS) {
    struct queue *queue = begin("in-order-profiling");
    ze_kernel_handle_t kernel = new_kernel("ms5");
    began_ns = now_ns();
    for (int i = 0; i < 100; i++) enqueue_and_release(queue, kernel);
    say_time();
    queue_finish(queue);
}

// A queue that stays full for three seconds.
static void deep(ARGS) {
    struct queue *queue = begin("in-order");
    ze_kernel_handle_t kernel = new_kernel("ms5");
    for (int i = 0; i < 600; i++) enqueue_kernel(queue, kernel, NULL, NULL), usleep(1000);
    queue_finish(queue);
    say("clock_readings", statistics().clock_readings);
    say("blocked_agent_queries", statistics().blocked_agent_queries);
}

// A kernel waits at a gate for 300 ms, so its launch says little of its start. Only a reading of the
// device's clock tells that it ran when the gate was opened.
static void unwatched(ARGS) {
    struct queue *queue = begin("in-order");
    struct event gate = hold(queue);
    enqueue_kernel(queue, new_kernel("ms1"), NULL, NULL);
    sleep_ms(300);
    while (statistics().clock_readings < 5) sleep_ms(10);
    OK(zeEventHostSignal(gate.handle));
    sleep_ms(300);
    queue_finish(queue);
}

CASES(CASE(chain), CASE(read_early), CASE(costs), CASE(prints), CASE(memory), CASE(beside_a_blocked_query), CASE(hangs),
      CASE(step), {"wait", wait_early}, CASE(gate), CASE(profiled), CASE(deep), CASE(unwatched))
