/* The stand-in for CUPTI, as one that traces but will not look inside kernels: it is of release
 * VERSION, and each mode's first call fails with RESULT. Like the real one, it turns on no
 * activity once sampling is enabled. */

#include <cupti_version.h>

#define cuptiGetVersion unused_version
#define cuptiActivityEnable enable_activity
#include "cupti.c"
#undef cuptiGetVersion
#undef cuptiActivityEnable

static atomic_bool is_sampling;

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    return is_sampling ? CUPTI_ERROR_NOT_COMPATIBLE : enable_activity(kind);
}

CUptiResult cuptiGetVersion(uint32_t *version) { return *version = VERSION, CUPTI_SUCCESS; }
CUptiResult cuptiPCSamplingEnable(void *parameters) { return is_sampling = RESULT == CUPTI_SUCCESS, RESULT; }
CUptiResult cuptiProfilerInitialize(void *parameters) { return RESULT; }
