/* The stand-in for CUPTI, as one that traces but will not look inside kernels: it is of release
 * VERSION, and each mode's first call fails with RESULT. */

#include <cupti_version.h>

#define cuptiGetVersion unused_version
#include "cupti.c"
#undef cuptiGetVersion

CUptiResult cuptiGetVersion(uint32_t *version) { return *version = VERSION, CUPTI_SUCCESS; }
CUptiResult cuptiPCSamplingEnable(void *parameters) { return RESULT; }
CUptiResult cuptiProfilerInitialize(void *parameters) { return RESULT; }
