// What every test program shares: named cases, and facts printed for the test to compare with.
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define REQUIRE(condition)                                                        \
    do {                                                                          \
        if (!(condition)) {                                                       \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
            _Exit(99);                                                            \
        }                                                                         \
    } while (0)

// Prints one fact, as "key value", at once.
static inline void say(const char *key, long long value) {
    printf("%s %lld\n", key, value);
    fflush(stdout);
}

// Blocks until the test sends a line.
static inline void await_test(void) {
    char line[64];
    REQUIRE(fgets(line, sizeof line, stdin));
}

static inline void sleep_ms(long ms) {
    struct timespec left = {ms / 1000, ms % 1000 * 1000000};
    while (nanosleep(&left, &left)) {}
}

struct test_case {
    const char *name;
    void (*run)(char **args);
};
#define CASE(function) {#function, function}
#define ARGS __attribute__((unused)) char **args

// Defines main(), which runs the case named by the first argument, and gives it the rest.
#define CASES(...)                                                       \
    int main(int argc, char **argv) {                                    \
        static const struct test_case cases[] = {__VA_ARGS__};           \
        for (size_t i = 0; argc > 1 && i < COUNT(cases); i++) {          \
            if (strcmp(argv[1], cases[i].name)) continue;                \
            cases[i].run(argv + 2);                                      \
            return 0;                                                    \
        }                                                                \
        fprintf(stderr, "%s: no such case\n", argv[0]);                  \
        return 98;                                                       \
    }
