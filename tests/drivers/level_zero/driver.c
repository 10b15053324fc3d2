// A Level Zero GPU for tests, behind the real loader. It refuses what Intel's driver refuses, blocks
// where that blocks, and aborts on what would hang or corrupt a real device. It counts what a
// profiler might add; see `statistics_t`.
//
// A comment that begins with "NEO" gives a rule's source in intel/compute-runtime at e37c60b. Paths
// are under level_zero/core/source/, unless they begin with shared/.
//
// Its settings:
//
//   TEST_ZE_GPU      arc-a, for a GPU that flushes its L3 cache for the host. By default it is like
//                    Battlemage and Max, which turn pool events into counter-based ones instead
//   TEST_ZE_CONVERT  always: it converts even the events that Intel's driver leaves alone
//   TEST_ZE_OLD      1: it has no extension functions, and so no counter-based events
//   TEST_ZE_POOL_MS  how long it takes to make an event pool
//   TEST_ZE_STALL_MS how long it takes to execute a list, under recording only
//   TEST_ZE_TILES    how many sub-devices it has
//   TEST_ZE_WRAP_MS  how long after the first command its 32-bit clock wraps
//   TEST_ZE_CLOCK    how zeDeviceGetGlobalTimestamps misbehaves: fails, lies or submits
//   TEST_CLOCK_DRIFT_PPM, TEST_CLOCK_NONSENSE  as for opencl/clock.h
//   TEST_ZE_STALLS   pvc, xe2 or xe3p; denied, busy or broken; unset for a driver that cannot sample
//   TEST_ZE_UUID     its UUID, as 32 hexadecimal digits
//   TEST_ZE_DROP     its sampler loses reports once
#include <errno.h>
#include <level_zero/ze_ddi.h>
#include <level_zero/zet_ddi.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "level_zero/recent.h"

#include "objects.h"

#include "devices.c"
#include "properties.c"
#include "metrics.c"
#include "spirv.c"
#include "modules.c"
#include "events.c"
#include "engine.c"
#include "lists.c"
#include "tables.c"
