// Ways to learn that commands have ended, and what they cost when many have not.
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "level_zero/unified_runtime.h"

static ze_kernel_handle_t bump;

static void begin(void) {
    open_device();
    bump = new_kernel("bump");
}

// Ends the process with no handler, as a kill does.
static void vanish(void) {
    say("counter", *counter);
    syscall(SYS_exit_group, 0);
}

static void launch_three(ze_command_list_handle_t list, ze_event_handle_t last_signals) {
    for (int i = 0; i < 3; i++) launch(list, bump, i == 2 ? last_signals : NULL);
}

static void poll(ze_event_handle_t event) {
    while (zeEventQueryStatus(event) == ZE_RESULT_NOT_READY) usleep(100);
}

static void polled_event(ARGS) {
    begin();
    struct queue *queue = queue_create(IN_ORDER, false);
    ze_event_handle_t event = event_allocate(queue);
    launch_three(queue->lists[0], event);
    poll(event);
    vanish();
}

static void polled_timestamps(ARGS) {
    begin();
    ze_event_handle_t event = new_event(TIMED).handle;
    launch_three(new_immediate(COMPUTE, 0), event);
    while (zeEventQueryKernelTimestamp(event, &(ze_kernel_timestamp_result_t){0}) == ZE_RESULT_NOT_READY) usleep(100);
    vanish();
}

static void polled_list(ARGS) {
    begin();
    ze_command_list_handle_t list = new_immediate(COMPUTE, QUEUE_IN_ORDER);
    launch_three(list, NULL);
    while (RECENT(zeCommandListHostSynchronize, list, 0ul) == ZE_RESULT_NOT_READY) usleep(100);
    vanish();
}

static void polled_fence(ARGS) {
    begin();
    ze_command_queue_handle_t queue = new_queue(COMPUTE);
    ze_command_list_handle_t list = new_list(COMPUTE, 0);
    ze_fence_handle_t fence;
    OK(zeFenceCreate(queue, &(ze_fence_desc_t){ZE_STRUCTURE_TYPE_FENCE_DESC}, &fence));
    launch_three(list, NULL);
    OK(zeCommandListClose(list));
    OK(zeCommandQueueExecuteCommandLists(queue, 1, &list, fence));
    while (zeFenceQueryStatus(fence) == ZE_RESULT_NOT_READY) usleep(100);
    vanish();
}

// The second queue has no command of its own, and passes the first one's signal on to the third.
static void wait_lists(ARGS) {
    begin();
    struct queue *queues[3];
    for (int i = 0; i < 3; i++) queues[i] = queue_create(IN_ORDER, false);
    struct event gate = close_gate(queues[0]->lists[0]);
    ze_event_handle_t first = event_allocate(queues[0]), second = event_allocate(queues[1]);
    launch_three(queues[0]->lists[0], first);
    enqueue_barrier(queues[1], first, second);
    enqueue_kernel(queues[2], bump, second, NULL);
    OK(zeEventHostSignal(gate.handle));
    queue_finish(queues[2]);
    vanish();
}

// A regular list waits for an immediate one, and signals an event that the host polls.
static void wait_in_a_regular_list(ARGS) {
    begin();
    ze_event_handle_t first = new_event(PLAIN).handle, second = new_event(TIMED).handle;
    ze_command_list_handle_t list = new_list(COMPUTE, 0), immediate = new_immediate(COMPUTE, QUEUE_IN_ORDER);
    OK(zeCommandListAppendLaunchKernel(list, bump, &one_group, second, 1, &first));
    OK(zeCommandListClose(list));
    launch_three(immediate, first);
    OK(zeCommandQueueExecuteCommandLists(new_queue(COMPUTE), 1, &list, NULL));
    poll(second);
    vanish();
}

static void synchronous_list(ARGS) {
    begin();
    ze_command_list_handle_t list;
    ze_command_queue_desc_t description = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .flags = QUEUE_IN_ORDER,
                                           .mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS};
    OK(zeCommandListCreateImmediate(context, device, &description, &list));
    launch_three(list, NULL);
    vanish();
}

static void destroyed_list(ARGS) {
    begin();
    ze_command_list_handle_t list = new_immediate(COMPUTE, QUEUE_IN_ORDER);
    launch_three(list, NULL);
    OK(zeCommandListDestroy(list));
    vanish();
}

// A short life of each kind of object, in a context of their own, with a wait of each kind.
static void churn(void) {
    ze_context_handle_t outer = context;
    OK(zeContextCreate(driver, &(ze_context_desc_t){ZE_STRUCTURE_TYPE_CONTEXT_DESC}, &context));
    ze_command_list_handle_t immediate = new_immediate(COMPUTE, QUEUE_IN_ORDER), list = new_list(COMPUTE, 0);
    ze_command_queue_handle_t queue = new_queue(COMPUTE);
    struct event event = new_event(TIMED);
    launch(immediate, bump, event.handle);
    OK(zeEventHostSynchronize(event.handle, FOREVER));
    OK(zeEventHostReset(event.handle));
    launch(list, bump, event.handle);
    OK(zeCommandListClose(list));
    OK(zeCommandQueueExecuteCommandLists(queue, 1, &list, NULL));
    OK(zeCommandQueueSynchronize(queue, FOREVER));
    OK(zeCommandListReset(list));
    OK(zeCommandListDestroy(list));
    OK(zeCommandListDestroy(immediate));
    OK(zeCommandQueueDestroy(queue));
    OK(zeEventPoolDestroy(event.pool));
    OK(zeContextDestroy(context));
    context = outer;
}

// backlog COUNT ROUNDS: churns while so many commands, each with an event of its own, wait at a gate.
static void backlog(ARGS) {
    begin();
    int count = atoi(args[0]);
    ze_command_list_handle_t lists[] = {new_immediate(COMPUTE, 0), new_immediate(COMPUTE, QUEUE_IN_ORDER)};
    struct event gate = close_gate(lists[0]), own;
    OK(zeCommandListAppendWaitOnEvents(lists[1], 1, &gate.handle));
    OK(zeEventPoolCreate(context, &(ze_event_pool_desc_t){ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, NULL, PLAIN, count}, 0, NULL, &own.pool));
    for (int i = 0; i < count; i++) {
        OK(zeEventCreate(own.pool, &(ze_event_desc_t){ZE_STRUCTURE_TYPE_EVENT_DESC, .index = i}, &own.handle));
        launch(lists[i % 2], bump, own.handle);
    }
    long queries = statistics().program_queries;
    struct timespec began, ended;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &began);
    for (int round = atoi(args[1]); round > 0; round--) churn();
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &ended);
    say("cpu_ns", (ended.tv_sec - began.tv_sec) * 1000000000LL + ended.tv_nsec - began.tv_nsec);
    say("queries", statistics().program_queries - queries);
    OK(zeEventHostSignal(gate.handle));
    for (int i = 0; i < 2; i++) OK(RECENT(zeCommandListHostSynchronize, lists[i], FOREVER));
    say("counter", *counter);
}

static void *wait_beside(void *list) {
    while (!statistics().pools_begun) usleep(100);
    long long began_ns = now_ns();
    OK(RECENT(zeCommandListHostSynchronize, list, FOREVER));
    say("waited_ns", now_ns() - began_ns);
    return NULL;
}

// A second thread waits for an idle list, while the first launch has the agent making a pool.
static void contended(ARGS) {
    begin();
    ze_command_list_handle_t list = new_immediate(COMPUTE, QUEUE_IN_ORDER);
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, wait_beside, new_immediate(COMPUTE, QUEUE_IN_ORDER)));
    launch(list, bump, NULL);
    REQUIRE(!pthread_join(thread, NULL));
}

CASES(CASE(contended), CASE(polled_event), CASE(polled_timestamps), CASE(polled_list), CASE(polled_fence), CASE(wait_lists),
      CASE(wait_in_a_regular_list), CASE(synchronous_list), CASE(destroyed_list), CASE(backlog))
