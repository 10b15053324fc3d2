// Two kernels, so that a line table has to be told from its neighbour's.
kernel void chase(global const int *next, global int *out, int steps) {
    int at = get_global_id(0);
    for (int step = 0; step < steps; step++)
        at = next[at];
    out[get_global_id(0)] = at;
}

kernel void root(global float *values) {
    float value = values[get_global_id(0)];
    value = native_sqrt(value);
    values[get_global_id(0)] = value;
}
