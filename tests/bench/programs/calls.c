/* Calls clSetKernelArg in a loop, on each of some threads, at a set rate or flat out. */

#include "common.h"
#include <pthread.h>

enum { BURST = 100, MAX_THREADS = 256 };

static struct setup setup;
static uint64_t bursts, burst_ns;
static pthread_barrier_t start;

struct worker {
    pthread_t thread;
    uint64_t began_ns, ended_ns;
};

static void *work(void *argument) {
    struct worker *worker = argument;
    cl_kernel kernel = new_kernel(setup);
    /* The first call pays for whatever a recorder sets up for a thread. */
    set_argument(kernel, 0);
    pthread_barrier_wait(&start);
    worker->began_ns = now_ns();
    for (uint64_t burst = 0; burst < bursts; burst++) {
        while (burst_ns && now_ns() < worker->began_ns + burst * burst_ns) {}
        for (int i = 0; i < BURST; i++) set_argument(kernel, i);
    }
    worker->ended_ns = now_ns();
    return NULL;
}

int main(int argc, char **argv) {
    int threads = argc == 4 ? atoi(argv[2]) : 0;
    if (threads < 1 || threads > MAX_THREADS) {
        fputs("usage: calls CALLS_A_THREAD THREADS CALLS_A_SECOND|0\n", stderr);
        return 2;
    }
    uint64_t rate = strtoull(argv[3], NULL, 10);
    bursts = strtoull(argv[1], NULL, 10) / BURST;
    burst_ns = rate ? BURST * UINT64_C(1000000000) / rate : 0;
    setup = set_up();

    static struct worker workers[MAX_THREADS];
    pthread_barrier_init(&start, NULL, threads);
    for (int i = 0; i < threads; i++)
        CHECK(pthread_create(&workers[i].thread, NULL, work, &workers[i]));
    uint64_t began_ns = UINT64_MAX, ended_ns = 0;
    for (int i = 0; i < threads; i++) {
        pthread_join(workers[i].thread, NULL);
        if (workers[i].began_ns < began_ns) began_ns = workers[i].began_ns;
        if (workers[i].ended_ns > ended_ns) ended_ns = workers[i].ended_ns;
    }
    print_figure("calls", threads * (bursts * BURST + 1));
    print_figure("loops", threads * bursts * BURST);
    print_figure("loop_ns", ended_ns - began_ns);
}
