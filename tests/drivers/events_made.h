// Under TEST_COUNTS_EVENTS, a test driver says at exit how many events it has made.
#pragma once
#include <stdio.h>
#include <stdlib.h>

static _Atomic long events_made;

__attribute__((destructor)) static void say_events_made(void) {
    if (getenv("TEST_COUNTS_EVENTS")) printf("driver_events %ld\n", events_made);
}
