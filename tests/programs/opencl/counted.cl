// Kernels whose flow depends on their data. counted.c also runs this text on the host, where TALLY
// counts its line. PART makes it one of two units to link.
#ifndef TALLY
#define TALLY
#endif

#if PART == 1
ulong successor(ulong n);
#else
ulong successor(ulong n) {
    if (n % 2) {
        TALLY return 3 * n + 1;
    }
    TALLY return n / 2;
}
#endif

#if PART != 2
kernel void collatz(global const ulong *in, global ulong *out) {
    TALLY ulong n = in[get_global_id(0)], steps = 0;
    while (n != 1) {
        TALLY n = successor(n);
        steps++;
    }
    TALLY out[get_global_id(0)] = steps;
}

kernel void branches(global const ulong *in, global ulong *out) {
    TALLY ulong n = in[get_global_id(0)];
    if (n % 7 == 0) {
        TALLY out[get_global_id(0)] = 7;
        return;
    }
    if (n > 1000000) {
        TALLY n = 0;
    } else if (n % 3 == 0 && successor(n) % 4 == 0) {
        TALLY n += 5;
    } else {
        TALLY n *= 11;
    }
    switch (n % 5) {
    case 0:
        TALLY n += 1;
        // Falls through.
    case 1:
        TALLY n += 2;
        break;
    default:
        TALLY n += 3;
    }
    TALLY out[get_global_id(0)] = n;
}

kernel void nests(global const ulong *in, global ulong *out) {
    TALLY ulong n = in[get_global_id(0)], sum = 0;
    for (ulong i = 0; i < n % 23; i++) {
        if ((n + i) % 4 == 0) continue;
        TALLY ulong j = i;
        do {
            TALLY sum += i * j;
            if (sum % 13 == 0) break;
            TALLY j++;
        } while (j < 19);
        if (sum > 40 * n) {
            TALLY sum = 1;
            break;
        }
    }
    TALLY out[get_global_id(0)] = sum;
}

// Compilers for CPUs turn this loop into a product, so billions of trips take no time.
kernel void billions(global const ulong *in, global ulong *out) {
    ulong n = in[get_global_id(0)], sum = 0;
    ulong trips = n == 1 ? (1ul << 32) + 7 : n;
    for (ulong i = 0; i < trips; i++) {
        TALLY sum += 3;
    }
    out[get_global_id(0)] = sum;
}
#endif
