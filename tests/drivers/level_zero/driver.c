// A Level Zero GPU for tests, behind the real loader. It refuses what Intel's driver refuses, and
// aborts on what would hang or corrupt a real device. Its settings:
//
//   TEST_ZE_TILES    how many sub-devices it has
//   TEST_ZE_WRAP_MS  how long after the first launch its 32-bit clock wraps
//   TEST_CLOCK_DRIFT_PPM, TEST_CLOCK_NONSENSE  as for opencl/clock.h
//   TEST_ZE_STALLS   pvc, xe2 or xe3p; denied, busy or broken; unset for a GPU that cannot sample
//   TEST_ZE_UUID     its UUID, as 32 hexadecimal digits
//   TEST_ZE_DROP     its sampler loses reports once
#include <level_zero/ze_ddi.h>
#include <level_zero/zet_ddi.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "level_zero/recent.h"

#include "objects.h"

#include "devices.c"
#include "metrics.c"
#include "spirv.c"
#include "modules.c"
#include "events.c"
#include "engine.c"
#include "lists.c"
#include "tables.c"
