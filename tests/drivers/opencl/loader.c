// An ICD loader that ignores OPENCL_LAYERS, as the one that ships with CUDA does.
//
// It serves one driver: the library that OCL_ICD_VENDORS names. The harness writes exports.h, and a
// version script, from the system's loader, so that programs linked to that one run on this one.
#include <dlfcn.h>
#include <pthread.h>

#include "opencl/api.h"
#include "program.h"

static cl_platform_id platform;
static cl_icd_dispatch table;

static cl_int list_platforms(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
    if (platforms ? !room : !count) return CL_INVALID_VALUE;
    if (platforms) *platforms = platform;
    if (count) *count = 1;
    return CL_SUCCESS;
}

static void *no_such_function(const char *name) { return NULL; }

static void load_driver(void) {
    void *driver = dlopen(getenv("OCL_ICD_VENDORS"), RTLD_NOW);
    REQUIRE(driver);
    void *(*lookup)(const char *) = dlsym(driver, "clGetExtensionFunctionAddress");
    clIcdGetPlatformIDsKHR_fn get_platforms = lookup("clIcdGetPlatformIDsKHR");
    REQUIRE(get_platforms(1, &platform, NULL) == CL_SUCCESS);
    table = **(cl_icd_dispatch **)platform;
    table.clGetPlatformIDs = list_platforms;
    table.clGetExtensionFunctionAddress = no_such_function;
}

static const cl_icd_dispatch *dispatch(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_driver);
    return &table;
}

// No OpenCL function has over 14 arguments or a floating-point one, so one shape forwards them all.
#define WORDS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l, long m, long n
#define EXPORT(name)                                                                   \
    long forward_##name(WORDS) __asm__(#name);                                         \
    long forward_##name(WORDS) {                                                       \
        return ((long (*)(WORDS))(void *)dispatch()->name)(a, b, c, d, e, f, g, h, i, j, k, l, m, n); \
    }
#include "exports.h"
