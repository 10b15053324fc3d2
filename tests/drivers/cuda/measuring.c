// The stand-in for CUPTI, as one that also looks inside kernels. The sampler takes one sample of
// each launch, and SASS metrics count one warp in each of a kernel's two instructions.
//
// With TEST_CUPTI_COPIES_NAMES, each record of a count has its own copy of the kernel's name, as in
// CUPTI 13.0. Without it, all share one that must not be freed.
#include "cupti.c"

#include <cupti_pcsampling.h>
#include <cupti_profiler_target.h>
#include <cupti_sass_metrics.h>
#include <cupti_target.h>

// CUPTI sums samples by address until they are read. A module that is loaded after another was
// unloaded takes its addresses, so its samples then go to the function that was there before.
static struct site { const char *name; unsigned samples; } sites[64];
static unsigned site_count, reused_sites;
static int is_sampling, is_counting, has_unloaded;
static const char *counted;
static pthread_mutex_t measuring = PTHREAD_MUTEX_INITIALIZER;

static void measure(const char *name) {
    pthread_mutex_lock(&measuring);
    if (is_counting) counted = name;
    if (is_sampling) {
        unsigned at = 0;
        while (!reused_sites && at < site_count && strcmp(sites[at].name, name)) at++;
        if (at == site_count) sites[site_count++] = (struct site){name};
        sites[at].samples++;
    }
    pthread_mutex_unlock(&measuring);
}

static void follow_modules(int is_load) {
    pthread_mutex_lock(&measuring);
    if (is_load && has_unloaded) reused_sites = site_count;
    has_unloaded = !is_load;
    pthread_mutex_unlock(&measuring);
}

__attribute__((constructor)) static void start_measuring(void) { on_kernel = measure, on_module = follow_modules; }

CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams *call) { return is_sampling = 1, 0; }
CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams *call) { return is_sampling = 0, 0; }
CUptiResult cuptiPCSamplingStart(CUpti_PCSamplingStartParams *call) { return is_sampling = 1, 0; }
CUptiResult cuptiPCSamplingStop(CUpti_PCSamplingStopParams *call) { return is_sampling = 0, 0; }

CUptiResult cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams *call) {
    return *call->numStallReasons = 1, 0;
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams *call) {
    strcpy(call->stallReasons[0], "smsp__pcsamp_warps_issue_stalled_wait");
    return call->stallReasonIndex[0] = 7, 0;
}

CUptiResult cuptiPCSamplingSetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams *call) {
    for (size_t index = 0; index < call->numAttributes; index++) {
        CUpti_PCSamplingConfigurationInfo *setting = &call->pPCSamplingConfigurationInfo[index];
        if (setting->attributeType == CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL)
            is_sampling = !setting->attributeData.enableStartStopControlData.enableStartStopControl;
    }
    return 0;
}

CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams *call) {
    CUpti_PCSamplingData *batch = call->pcSamplingData;
    pthread_mutex_lock(&measuring);
    for (unsigned index = 0; index < site_count; index++) {
        CUpti_PCSamplingPCData *site = &batch->pPcData[index];
        site->functionName = (char *)sites[index].name;
        site->stallReasonCount = 1;
        site->stallReason[0] = (CUpti_PCSamplingStallReason){7, sites[index].samples};
    }
    batch->totalNumPcs = site_count;
    site_count = reused_sites = 0;
    pthread_mutex_unlock(&measuring);
    return 0;
}

enum { BY_WARPS = 1, BY_THREADS, RECORDS = 4, NAME_BYTES = 1 << 16 };

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params *call) { return 0; }
CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params *call) { return call->pChipName = "GH100", 0; }
CUptiResult cuptiSassMetricsSetConfig(CUpti_SassMetricsSetConfig_Params *call) { return 0; }
CUptiResult cuptiSassMetricsUnsetConfig(CUpti_SassMetricsUnsetConfig_Params *call) { return 0; }
CUptiResult cuptiSassMetricsEnable(CUpti_SassMetricsEnable_Params *call) { return is_counting = 1, counted = NULL, 0; }
CUptiResult cuptiSassMetricsDisable(CUpti_SassMetricsDisable_Params *call) { return is_counting = 0, 0; }

CUptiResult cuptiSassMetricsGetProperties(CUpti_SassMetrics_GetProperties_Params *call) {
    return call->metric.metricId = strstr(call->pMetricName, "thread") ? BY_THREADS : BY_WARPS, 0;
}

CUptiResult cuptiSassMetricsGetDataProperties(CUpti_SassMetricsGetDataProperties_Params *call) {
    return call->numOfPatchedInstructionRecords = counted ? RECORDS : 0, call->numOfInstances = 1, 0;
}

// There is a record for each metric of each instruction. A copied name takes a large block, so that
// a leak of them stands out.
CUptiResult cuptiSassMetricsFlushData(CUpti_SassMetricsFlushData_Params *call) {
    static char kept[NAME_BYTES];
    for (int index = 0; index < RECORDS; index++) {
        CUpti_SassMetrics_Data *record = &call->pMetricsData[index];
        record->functionName = strcpy(setting("TEST_CUPTI_COPIES_NAMES") ? malloc(NAME_BYTES) : kept, counted);
        record->pcOffset = index / 2 * 16;
        record->pInstanceValues[0] = (CUpti_SassMetrics_InstanceValue){BY_WARPS + index % 2, 1};
    }
    return 0;
}
