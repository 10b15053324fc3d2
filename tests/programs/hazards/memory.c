// Programs whose device memory is known at every moment.
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "program.h"
#include "shim/gpu.h"

// Obeys "allocate BYTES", "free INDEX" of those, "launch COUNT" and "fork BYTES", whose child frees
// the first block and allocates. It says "done N" after the Nth order.
static void obey(ARGS) {
    gpu_init();
    say("ready", getpid());
    void *blocks[16];
    char order[16];
    long number, count = 0;
    for (int done = 1; scanf("%15s %ld", order, &number) == 2; done++) {
        if (!strcmp(order, "allocate")) REQUIRE(blocks[count++] = gpu_allocate(number));
        if (!strcmp(order, "free")) gpu_free(blocks[number]);
        if (!strcmp(order, "launch")) gpu_run(number);
        if (!strcmp(order, "fork")) {
            if (!fork()) gpu_free(blocks[0]), _exit(!gpu_allocate(number));
            int status;
            REQUIRE(wait(&status) > 0 && !status);
        }
        say("done", done);
    }
}

static void *_Atomic passed;

static void *pass_on(void *rounds) {
    for (long round = 0; round < (long)rounds; round++) {
        void *other = atomic_exchange(&passed, gpu_allocate(1 << 18));
        if (other) gpu_free(other);
    }
    return NULL;
}

// threads ROUNDS: four threads each allocate so many blocks, and free one another's.
static void threads(ARGS) {
    gpu_init();
    pthread_t all[4];
    for (int at = 0; at < 4; at++) REQUIRE(!pthread_create(&all[at], NULL, pass_on, (void *)atol(args[0])));
    for (int at = 0; at < 4; at++) pthread_join(all[at], NULL);
    gpu_free(passed);
}

// Each step keeps 10,000 bytes and gives 1 MB back, until the thirtieth asks for too much.
static void leaks(ARGS) {
    gpu_init();
    for (int step = 0; step < 30; step++) {
        void *scratch = gpu_allocate(1000000);
        gpu_allocate(10000), say("leaking", __LINE__);
        gpu_run(3);
        gpu_read();
        gpu_free(scratch);
    }
    exit(!gpu_allocate((size_t)1 << 46));
}

CASES(CASE(obey), CASE(threads), CASE(leaks))
