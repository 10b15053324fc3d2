// Programs that end badly, late or never.
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

#include "program.h"
#include "shim/gpu.h"

static atomic_int waiter;

static void *wait_for_ever(void *unused) {
    gpu_call(); // Whatever a thread's first call sets up is over before it counts as asleep.
    waiter = gettid();
    gpu_wait();
    return NULL;
}

static int is_asleep(int tid) {
    char path[64], state;
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", tid);
    FILE *stat = fopen(path, "r");
    REQUIRE(stat && fscanf(stat, "%*d (%*[^)]) %c", &state) == 1);
    fclose(stat);
    return state == 'S';
}

// Leaves a second thread inside the API's wait.
static void start_waiter(void) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, wait_for_ever, NULL) == 0);
    for (int asleep = 0; asleep < 5; sleep_ms(10)) asleep = waiter && is_asleep(waiter) ? asleep + 1 : 0;
    say("waiter", waiter);
}

// dies HOW: with finished work that it never waited for, work that cannot start, a thread in a
// wait, and calls that returned just before the end.
static void dies(ARGS) {
    enum { FINISHED = 100, BLOCKED = 3, CALLS = 5000 };
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    gpu_init();
    for (int i = 0; i < FINISHED; i++) gpu_launch();
    gpu_wait_unseen();
    sleep_ms(1000); // Five times the promised 200 ms, for the sake of a busy machine.
    gpu_close_gate();
    for (int i = 0; i < BLOCKED; i++) gpu_launch();
    start_waiter();
    say("finished", FINISHED);
    say("blocked", BLOCKED);
    say("calls", CALLS + 1);
    // A kernel compiler may have installed handlers of its own.
    int signals[] = {SIGSEGV, SIGABRT, SIGTERM, SIGINT};
    for (size_t i = 0; i < COUNT(signals); i++) signal(signals[i], SIG_DFL);
    for (int i = 0; i < CALLS; i++) gpu_call();

    if (!strcmp(args[0], "kill")) raise(SIGKILL);
    if (!strcmp(args[0], "segfault")) *(volatile int *)NULL = 0;
    if (!strcmp(args[0], "abort")) abort();
    if (!strcmp(args[0], "_exit")) _exit(7);
    say("ready", getpid());
    await_test();
}

static void hangs(ARGS) {
    gpu_init();
    gpu_run(10);
    gpu_hang();
    start_waiter();
    say("ready", getpid());
    await_test();
}

// unwaited COUNT
static void unwaited(ARGS) {
    gpu_init();
    for (long i = atol(args[0]); i > 0; i--) gpu_launch();
    gpu_wait_unseen();
}

static void exits_while_blocked(ARGS) {
    gpu_init();
    gpu_run(10);
    gpu_close_gate();
    gpu_launch();
}

// blocked_backlog COUNT: a profiler that waited for any of these launches would deadlock.
static void blocked_backlog(ARGS) {
    gpu_init();
    gpu_close_gate();
    for (long i = atol(args[0]); i > 0; i--) gpu_launch();
    sleep_ms(200);
    gpu_open_gate();
    gpu_wait();
    say("counter", gpu_read());
}

static void leaves_by_pthread_exit(ARGS) {
    gpu_init();
    gpu_run(10);
    pthread_exit(NULL);
}

static int works_late;

static void late_work(void) {
    gpu_call();
    gpu_run(10);
}

__attribute__((destructor)) static void last_of_all(void) {
    if (!works_late) return;
    late_work();
    say("counter", gpu_read());
    gpu_close();
}

// Works in main, in exit handlers that run before and after any that the API's first use
// registers, and in a static destructor.
static void works_at_exit(ARGS) {
    works_late = 1;
    atexit(late_work);
    gpu_init();
    late_work();
    atexit(late_work);
}

CASES(CASE(dies), CASE(hangs), CASE(unwaited), CASE(exits_while_blocked), CASE(blocked_backlog),
      CASE(works_at_exit), CASE(leaves_by_pthread_exit))
