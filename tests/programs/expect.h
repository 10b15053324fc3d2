// Lets a program say what its stack is. Each call that is made through AT goes on a list, and
// `expect` prints that list as a line of "expect function:line function:line ...".
#pragma once
#include <stdio.h>

struct place {
    const char *function;
    int line;
    struct place *caller;
};

static __thread struct place *innermost;

// The empty instruction differs by line, so that the compiler cannot merge two calls into one.
#define AT(call)                                             \
    do {                                                     \
        struct place here = {__func__, __LINE__, innermost}; \
        innermost = &here;                                   \
        call;                                                \
        __asm__ volatile("" ::"i"(__LINE__));                \
        innermost = here.caller;                             \
    } while (0)

static void print_places(const struct place *place) {
    if (place->caller) print_places(place->caller);
    printf(" %s:%d", place->function, place->line);
}

static void expect(void) {
    printf("expect");
    print_places(innermost);
    printf("\n");
    fflush(stdout);
}
