kernel void halve(global uint *steps) {
    for (uint x = get_global_id(0); x > 1; x /= 2)
        atomic_inc(steps);
}
