// The little that a hazard program needs from a GPU API. Each API has one implementation, so the
// same programs, and the same expectations, serve them all. Any failure ends the process.
#pragma once
#include <stddef.h>

// Picks the first device, and makes a queue, a counter and the kernels `bump` and `spin`.
void gpu_init(void);
// Releases all that gpu_init made.
void gpu_close(void);

// One cheap API call that gives the device no work. Safe from any thread, and after a fork.
void gpu_call(void);
// Launches `bump`, which adds one to the counter, and does not wait. Safe from any thread.
void gpu_launch(void);
// Launches `spin`, which never ends.
void gpu_hang(void);
// Holds back all later launches, until gpu_open_gate.
void gpu_close_gate(void);
void gpu_open_gate(void);

// Waits for all launches, in one API call.
void gpu_wait(void);
// Returns once all launches have finished, without any of the API's waiting calls.
void gpu_wait_unseen(void);
// Copies the counter, four bytes, from the device.
int gpu_read(void);

// Returns device memory, or null if there is no room. Both are safe from any thread.
void *gpu_allocate(size_t bytes);
void gpu_free(void *memory);

// Launches `bump` so many times, and waits.
static inline void gpu_run(long launches) {
    for (long i = 0; i < launches; i++) gpu_launch();
    gpu_wait();
}
