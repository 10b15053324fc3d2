/* What counting kernels call as they end. `$` stands for the unit's number, which keeps these
   apart in a link; OpenCL C 1.1 has no `static`. */

#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif

void gprec_add$(__global ulong *gprec_to, ulong gprec_count) {
  if (gprec_count == 0) return;
#ifdef cl_khr_int64_base_atomics
  atom_add(gprec_to, gprec_count);
#else
  /* Whoever makes the low half wrap carries into the high half. */
  __global uint *gprec_halves = (__global uint *)gprec_to;
#ifdef __ENDIAN_LITTLE__
  const int gprec_low = 0;
#else
  const int gprec_low = 1;
#endif
  uint gprec_old = atomic_add(gprec_halves + gprec_low, (uint)gprec_count);
  uint gprec_high = (uint)((gprec_count + gprec_old) >> 32);
  if (gprec_high != 0) atomic_add(gprec_halves + 1 - gprec_low, gprec_high);
#endif
}

size_t gprec_items$(void) { return get_local_size(0) * get_local_size(1) * get_local_size(2); }

size_t gprec_item$(void) {
  return get_local_id(0) + get_local_size(0) * (get_local_id(1) + get_local_size(1) * get_local_id(2));
}

size_t gprec_group$(void) {
  return get_group_id(0) + get_num_groups(0) * (get_group_id(1) + get_num_groups(1) * get_group_id(2));
}

void gprec_flush$(__global ulong *gprec_counts, size_t gprec_site, ulong gprec_count) {
  gprec_add$(gprec_counts + gprec_site * GPREC_BUCKETS + GPREC_BUCKET, gprec_count);
}

/* Local memory has a row for each site, as far as they fit, and in it a count for each work-item. */
size_t gprec_row$(void) { return gprec_items$() + GPREC_ROW_PADDING; }

void gprec_stash$(__global ulong *gprec_counts, __local ulong *gprec_scratch, size_t gprec_room,
                  size_t gprec_site, ulong gprec_count) {
  if ((gprec_site + 1) * gprec_row$() <= gprec_room)
    gprec_scratch[gprec_site * gprec_row$() + gprec_item$()] = gprec_count;
  else
    gprec_flush$(gprec_counts, gprec_site, gprec_count);
}

void gprec_gather$(__global ulong *gprec_counts, __local ulong *gprec_scratch, size_t gprec_room,
                   size_t gprec_sites) {
  barrier(CLK_LOCAL_MEM_FENCE);
  if (gprec_item$() != 0) return;
  for (size_t gprec_site = 0; gprec_site < gprec_sites; gprec_site++) {
    if ((gprec_site + 1) * gprec_row$() > gprec_room) break;
    ulong gprec_sum = 0;
    for (size_t gprec_i = 0; gprec_i < gprec_items$(); gprec_i++)
      gprec_sum += gprec_scratch[gprec_site * gprec_row$() + gprec_i];
    gprec_flush$(gprec_counts, gprec_site, gprec_sum);
  }
}
