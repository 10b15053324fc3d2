// A compiler may merge the calls of `weigh`. Each of 1024 work-items makes three.
__attribute__((const, noinline)) int weigh(int item) {
    if (item & 1)
        return 7;
    return 9;
}

kernel void thrice(global int *total) {
    int item = get_global_id(0);
    weigh(item + 2);
    atomic_add(total, weigh(item) + weigh(item));
}
