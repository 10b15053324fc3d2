// Ranges around launches, through NVIDIA's NVTX headers, or with WITH_ITT through Intel's library.
#include <pthread.h>

#include "program.h"
#include "shim/gpu.h"

#ifdef WITH_ITT
#include <ittnotify.h>

static __itt_domain *solver;

static void *end_frame(void *unused) {
    __itt_frame_end_v3(__itt_domain_create("picture"), NULL);
    return unused;
}

static void named(ARGS) {
    // ITT makes these two itself, before it has opened its collector.
    solver = __itt_domain_create("solver");
    __itt_string_handle *outer = __itt_string_handle_create("outer");
    gpu_init();
    __itt_task_begin(solver, __itt_null, __itt_null, outer);
    gpu_run(2);
    __itt_task_begin_fn(solver, __itt_null, __itt_null, (void *)0xabc);
    gpu_run(3);
    __itt_task_end(solver);
    __itt_task_end(solver);

    __itt_id id = __itt_id_make(solver, 1);
    __itt_region_begin(solver, id, __itt_null, __itt_string_handle_create("region"));
    gpu_run(7);
    __itt_region_end(solver, id);
    __itt_marker(solver, __itt_null, __itt_string_handle_create("converged"), __itt_scope_global);

    REQUIRE(__itt_domain_create("picture") == __itt_domain_create("picture"));
    for (int frame = 0; frame < 4; frame++) {
        __itt_frame_begin_v3(__itt_domain_create("picture"), NULL);
        gpu_run(2);
        pthread_t thread;
        pthread_create(&thread, NULL, end_frame, NULL);
        pthread_join(thread, NULL);
        gpu_run(1);
    }
    // These are functions that gprec does not serve.
    __itt_counter_inc(__itt_counter_create("sweeps", "solver"));
    __itt_thread_set_name("main");
}
#else
#include <nvtx3/nvToolsExt.h>

static void named(ARGS) {
    nvtxRangePushA("outer");
    gpu_init();
    gpu_run(2);
    nvtxRangeId_t overlapping = nvtxRangeStartA("overlapping");
    gpu_run(3);
    nvtxRangePop();
    gpu_run(4);
    nvtxRangeEnd(overlapping);
    gpu_run(1);
}
#endif

CASES(CASE(named))
