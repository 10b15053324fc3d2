// Programs that end well.
#include <signal.h>
#include <unistd.h>

#include "program.h"
#include "shim/gpu.h"

// launches COUNT
static void launches(ARGS) {
    gpu_init();
    gpu_run(atol(args[0]));
    say("counter", gpu_read());
    gpu_close();
}

// calls COUNT: that many plain calls, and ten launches.
static void calls(ARGS) {
    gpu_init();
    for (long i = atol(args[0]); i > 0; i--) gpu_call();
    gpu_run(10);
    say("counter", gpu_read());
}

// rounds ROUNDS LAUNCHES PAUSE_MS: each round launches, waits and pauses.
static void rounds(ARGS) {
    gpu_init();
    for (int round = 0; round < atoi(args[0]); round++) {
        if (round) sleep_ms(atoi(args[2]));
        gpu_run(atol(args[1]));
    }
}

// Copies a number from standard input to both output streams, and exits with it.
static void streams(ARGS) {
    int number;
    REQUIRE(scanf("%d", &number) == 1);
    gpu_init();
    gpu_run(number);
    say("counter", gpu_read());
    fprintf(stderr, "to standard error: %d\n", number);
    exit(number);
}

// Obeys lines of "launch COUNT" and "call COUNT", and says "done N" after the Nth.
static void obey(ARGS) {
    gpu_init();
    say("ready", getpid());
    char order[16];
    long count;
    for (int done = 1; scanf("%15s %ld", order, &count) == 2; done++) {
        if (!strcmp(order, "call"))
            while (count--) gpu_call();
        else
            for (; count > 0; count -= 1000) gpu_run(count < 1000 ? count : 1000);
        say("done", done);
    }
    say("counter", gpu_read());
}

static volatile sig_atomic_t caught;
static void count_signal(int number) { caught++; }

// catches SIGNAL: waits for it, and counts how often it arrives.
static void catches(ARGS) {
    gpu_init();
    gpu_run(10);
    signal(atoi(args[0]), count_signal);
    say("ready", getpid());
    while (!caught) sleep_ms(1);
    sleep_ms(200); // Leaves time for a second, wrongly forwarded, signal.
    gpu_run(10);
    say("caught", caught);
}

static void changes_directory(ARGS) {
    REQUIRE(chdir("/") == 0);
    launches(args);
}

CASES(CASE(launches), CASE(calls), CASE(rounds), CASE(streams), CASE(obey), CASE(catches),
      CASE(changes_directory))
