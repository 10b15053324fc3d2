/* Stands in for a GTPin tool: it hands gprec a site map and record buffers of several tiles and
 * buckets, and prints its own sums of them. */
#include <inttypes.h>
#include <stdio.h>

#include "../../recorder/agent/include/gprec_blocks.h"

enum { SITES = 3, TILES = 2, BUCKETS = 448, LAUNCHES = 4 };

int main(int argc, char **argv) {
    /* Out of order. Site 2 sums the lanes of every instruction. */
    const gprec_instruction code[] = {{32, 1, 1, 2, NULL}, {0, 0, 0, 2, NULL}, {16, 0, 0, 2, NULL}};
    static char binary[256];
    FILE *file = argc > 1 ? fopen(argv[1], "rb") : NULL;
    size_t bytes = file ? fread(binary, 1, sizeof binary, file) : 0;
    gprec_kernel kernel = {"step", code, 3, SITES, binary, bytes, "xehpc"};
    uint64_t step = gprec_blocks_add_kernel(&kernel);

    static uint64_t counts[SITES][TILES][BUCKETS];
    uint64_t totals[SITES] = {0};
    int taken = 0;
    for (int launch = 0; launch < LAUNCHES; launch++) {
        if (!gprec_blocks_wants_launch(step))
            continue;
        for (uint64_t site = 0; site < SITES; site++)
            for (int tile = 0; tile < TILES; tile++)
                for (int bucket = 0; bucket < BUCKETS; bucket++)
                    totals[site] += counts[site][tile][bucket] =
                        (site << 32) + launch * 1000 + tile * bucket;
        taken += gprec_blocks_add_counts(step, launch, TILES, BUCKETS, &counts[0][0][0]);
    }
    printf("taken %d\n", taken);
    for (int site = 0; site < SITES; site++)
        printf("site %" PRIu64 "\n", totals[site]);

    kernel.name = "step_with_too_few_sites";
    kernel.sites = 1;
    int accepted = gprec_blocks_add_kernel(&kernel) != 0;
    accepted += gprec_blocks_add_kernel(NULL) != 0;
    accepted += gprec_blocks_add_counts(step + 1, 0, TILES, BUCKETS, &counts[0][0][0]);
    accepted += gprec_blocks_add_counts(step, 0, TILES, BUCKETS, NULL);
    accepted += gprec_blocks_add_counts(step, 0, 0, BUCKETS, &counts[0][0][0]);
    accepted += gprec_blocks_add_counts(step, 0, UINT32_MAX, UINT32_MAX, &counts[0][0][0]);
    printf("mistakes_accepted %d\n", accepted);
    return 0;
}
