// Stands in for libnvidia-ml.so.1, with the layouts of NVIDIA's own header. It has three GPUs, in
// another order than the test driver's two, and GPU N draws 100 times N + 1 watts. As the real one
// may, it loads libcuda, prints to standard output, and refuses a structure of another version. It
// aborts if GPM's samples are taken too close together.
//
// It appends its pid, and each GPU that is opened, to the file nvml.log. TEST_NVML makes it:
//
//   old       lack GPM, the instant power and the energy counter, as GPUs before Volta do
//   denied    refuse GPM for lack of permission
//   mig       know no UUID of the driver's, so that only the PCI address finds a GPU
//   no-driver fail to start
//   hangs, crashes or lost   do that at the third reading; one that hangs also does so as it is unloaded
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <dlfcn.h>
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct nvmlDevice_st { const char *uuid, *address; unsigned milliwatts, readings; };
struct nvmlGpmSample_st { long long ms; };

static struct nvmlDevice_st gpus[] = {
    {"GPU-77000000-0000-0000-0000-000000000000", "00000000:17:00.0", 100000},
    {"GPU-01000000-0000-0000-0000-000000000000", "00000000:3B:00.0", 200000},
    {"GPU-00000000-0000-0000-0000-000000000000", "00000001:01:01.0", 300000},
};
static int has_started;

static int is(const char *mode) { return !strcmp(getenv("TEST_NVML") ?: "", mode); }

static long long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000ll + now.tv_nsec / 1000000;
}

static void note(const char *what, long number) {
    FILE *log = fopen("nvml.log", "a");
    fprintf(log, "%s %ld\n", what, number);
    fclose(log);
}

static void hang(void) {
    note("hangs", 1);
    alarm(60);
    for (;;) pause();
}

__attribute__((destructor)) static void unload(void) {
    if (is("hangs")) hang();
}

const char *nvmlErrorString(nvmlReturn_t status) {
    return status == NVML_ERROR_NO_PERMISSION       ? "Insufficient Permissions"
           : status == NVML_ERROR_GPU_IS_LOST       ? "GPU is lost"
           : status == NVML_ERROR_DRIVER_NOT_LOADED ? "Driver Not Loaded"
                                                    : NULL;
}

nvmlReturn_t nvmlInit_v2(void) {
    note("pid", getpid());
    dlopen("libcuda.so.1", RTLD_NOW);
    printf("WARNING: half a line");
    fflush(stdout);
    return is("no-driver") ? NVML_ERROR_DRIVER_NOT_LOADED : (has_started = 1, NVML_SUCCESS);
}

static nvmlReturn_t find(const char *name, nvmlDevice_t *gpu) {
    if (!has_started) return NVML_ERROR_UNINITIALIZED;
    for (int at = 0; at < 3; at++)
        if (!strcmp(name, gpus[at].uuid) || !strcmp(name, gpus[at].address)) return note("opened", at), *gpu = &gpus[at], 0;
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *gpu) {
    return is("mig") ? NVML_ERROR_NOT_FOUND : find(uuid, gpu);
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *address, nvmlDevice_t *gpu) { return find(address, gpu); }

#define ANSWER(...) return is("lost") && gpu->readings > 2 ? NVML_ERROR_GPU_IS_LOST : (__VA_ARGS__, NVML_SUCCESS)
#define RECENT(...) if (is("old")) return NVML_ERROR_NOT_SUPPORTED; ANSWER(__VA_ARGS__)

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t gpu, nvmlClockType_t which, unsigned *mhz) {
    if (which == NVML_CLOCK_SM && ++gpu->readings == 3) {
        if (is("hangs")) hang();
        if (is("crashes")) abort();
    }
    ANSWER(*mhz = which == NVML_CLOCK_SM ? 1410 : which == NVML_CLOCK_MEM ? 2619 : 1);
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t gpu, nvmlClockType_t which, unsigned *mhz) { ANSWER(*mhz = which == NVML_CLOCK_SM ? 1980 : 1); }
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t gpu, nvmlTemperatureSensors_t which, unsigned *degrees) { ANSWER(*degrees = 71 + which); }
nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t gpu, unsigned *milliwatts) { ANSWER(*milliwatts = 700000); }
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t gpu, nvmlUtilization_t *rates) { ANSWER(*rates = (nvmlUtilization_t){.gpu = 90, .memory = 7}); }

// The mean of the last second lags behind.
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t gpu, unsigned *milliwatts) { ANSWER(*milliwatts = gpu->milliwatts / 2); }

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t gpu, int count, nvmlFieldValue_t *fields) {
    fields->nvmlReturn = is("old") || fields->fieldId != NVML_FI_DEV_POWER_INSTANT ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
    fields->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
    fields->value.ullVal = ~0ull;
    ANSWER(fields->value.uiVal = gpu->milliwatts);
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t gpu, unsigned long long *millijoules) {
    RECENT(*millijoules = (5ull << 32) + gpu->readings * 25000);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t gpu, unsigned long long *reasons) {
    ANSWER(*reasons = nvmlClocksEventReasonApplicationsClocksSetting | nvmlClocksThrottleReasonHwSlowdown |
                      nvmlClocksThrottleReasonHwThermalSlowdown | nvmlClocksEventReasonSwPowerCap);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t gpu, nvmlMemory_v2_t *memory) {
    if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    ANSWER(*memory = (nvmlMemory_v2_t){memory->version, .total = 80ull << 30, .reserved = 1 << 29, .used = 5ull << 30});
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t gpu, nvmlGpmSupport_t *support) {
    if (support->version != NVML_GPM_SUPPORT_VERSION) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    ANSWER(support->isSupportedDevice = !is("old") && !is("lost"));
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample) { return *sample = calloc(1, sizeof **sample), NVML_SUCCESS; }

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t gpu, nvmlGpmSample_t sample) {
    if (is("denied")) return NVML_ERROR_NO_PERMISSION;
    RECENT(sample->ms = now_ms());
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request) {
    if (request->version != NVML_GPM_METRICS_GET_VERSION) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    if (!request->sample1->ms || request->sample2->ms - request->sample1->ms < 100) abort();
    for (unsigned at = 0; at < NVML_GPM_METRIC_MAX; at++) {
        nvmlGpmMetric_t *metric = &request->metrics[at];
        unsigned id = at < request->numMetrics ? metric->metricId : 0;
        metric->value = id == NVML_GPM_METRIC_SM_UTIL           ? 80
                        : id == NVML_GPM_METRIC_SM_OCCUPANCY    ? 25
                        : id == NVML_GPM_METRIC_ANY_TENSOR_UTIL ? 50
                        : id == NVML_GPM_METRIC_DRAM_BW_UTIL    ? 12.5
                        : id == NVML_GPM_METRIC_PCIE_TX_PER_SEC ? 1
                        : id == NVML_GPM_METRIC_PCIE_RX_PER_SEC ? 2
                                                                : -1;
        metric->nvmlReturn = metric->value < 0 ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
    }
    return NVML_SUCCESS;
}
