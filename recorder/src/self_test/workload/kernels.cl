// The self-test's kernels for OpenCL. `kernels.spvasm` has the same two for Level Zero. Each runs as
// one work-item, on the words of `State` in `protocol.rs`.
enum { COUNT, HISTORY, TURNS, RESULT };

kernel void brief(global uint *state) {
    state[COUNT] += 1;
    state[HISTORY] = state[HISTORY] * 31 + 1;
}

// Each turn needs the one before, so no compiler can shorten the loop.
kernel void lasting(global uint *state) {
    uint turns = state[TURNS], value = state[RESULT];
    for (uint turn = 0; turn < turns; turn++) value = (value ^ (value >> 15)) * 747796405 + turn;
    state[RESULT] = value;
    state[COUNT] += 1;
    state[HISTORY] = state[HISTORY] * 31 + 2;
}
