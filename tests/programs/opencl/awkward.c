// Kernels and calls at the edges of what can be counted. The output must not depend on a profiler.
#include "opencl/counted.h"

#include <sys/resource.h>

static struct bench b;

static void say_counter(void) { say("counter", read_counter(&b)); }

static void does_not_compile(ARGS) {
    b = open_best_device();
    const char *text = "kernel void broken(global int *x) {\n    if (*x) *x = undeclared;\n}\n";
    cl_program program = from_text(&b, text);
    say("status", clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    char log[4096];
    OK(clGetProgramBuildInfo(program, b.device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL));
    // What comes before the line's number is the name of a temporary file.
    REQUIRE(strstr(log, ":2:"));
    puts(strstr(log, ":2:"));
    cl_int status;
    REQUIRE(!clCreateKernel(program, "broken", &status));
    say("no_kernel", status);

    // The options that count are those of the last build that took place.
    // Intel's runtime never builds a program again that has failed once.
    if (clBuildProgram(program, 0, NULL, "-Dundeclared=5", NULL, NULL))
        program = built(from_text(&b, text), "-Dundeclared=5");
    cl_kernel kernel = new_kernel(&b, program, "broken");
    say("rebuilt", clBuildProgram(program, 0, NULL, "-Dundeclared=6", NULL, NULL));
    launch(b.queue, b.bump, NULL, NULL);
    launch(b.queue, kernel, NULL, NULL);
    say_counter();
}

static void bad_launches(ARGS) {
    b = open_best_device();
    size_t seven = 7, three = 3, huge = 1 << 20;
    cl_event untouched = (cl_event)&seven;
    cl_kernel bare = clCreateKernel(b.program, "drop", NULL);
    say("no_arguments", clEnqueueNDRangeKernel(b.queue, bare, 1, NULL, ONE, ONE, 0, NULL, &untouched));
    say("event_untouched", untouched == (cl_event)&seven);
    say("ragged", clEnqueueNDRangeKernel(b.queue, b.bump, 1, NULL, &seven, &three, NO_EVENTS));
    say("huge", clEnqueueNDRangeKernel(b.queue, b.bump, 1, NULL, &huge, &huge, NO_EVENTS));
    say("no_dimensions", clEnqueueNDRangeKernel(b.queue, b.bump, 0, NULL, ONE, ONE, NO_EVENTS));
    OK(clEnqueueTask(b.queue, b.bump, NO_EVENTS));
    size_t offset[] = {5, 5, 5}, cube[] = {4, 6, 2}, corner[] = {2, 3, 1};
    OK(clEnqueueNDRangeKernel(b.queue, b.bump, 3, offset, cube, corner, NO_EVENTS));
    say_counter();
}

static cl_uint context_references(void) {
    cl_uint count;
    OK(clGetContextInfo(b.context, CL_CONTEXT_REFERENCE_COUNT, sizeof count, &count, NULL));
    return count;
}

static void references(ARGS) {
    b = open_best_device();
    cl_uint before = context_references(), count;
    for (int i = 0; i < 10; i++) launch(b.queue, b.bump, NULL, NULL);
    OK(clFinish(b.queue));
    // A driver's threads let go of a command a little after it has ended.
    for (int tries = 0; context_references() != before && tries < 5000; tries++) sleep_ms(1);
    say("added_to_context", (int)(context_references() - before));
    OK(clGetProgramInfo(b.program, CL_PROGRAM_REFERENCE_COUNT, sizeof count, &count, NULL));
    say("program", count);
}

// A tree of barriers, given all of the device's local memory that is left.
static void all_local_memory(ARGS) {
    b = open_best_device();
    const char *text =
        "kernel void sum(global int *total, local int *parts) {\n"
        "    size_t me = get_local_id(0);\n"
        "    parts[me] = 1;\n"
        "    for (size_t reach = get_local_size(0) / 2; reach; reach /= 2) {\n"
        "        barrier(CLK_LOCAL_MEM_FENCE);\n"
        "        if (me < reach)\n"
        "            parts[me] += parts[me + reach];\n"
        "    }\n"
        "    if (me == 0) atomic_add(total, parts[0]);\n"
        "}\n";
    cl_kernel kernel = new_kernel(&b, built(from_text(&b, text), NULL), "sum");
    cl_ulong all, used;
    OK(clGetDeviceInfo(b.device, CL_DEVICE_LOCAL_MEM_SIZE, sizeof all, &all, NULL));
    OK(clGetKernelWorkGroupInfo(kernel, b.device, CL_KERNEL_LOCAL_MEM_SIZE, sizeof used, &used, NULL));
    size_t sizes[] = {256, all - used - 256, 256};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        OK(clSetKernelArg(kernel, 1, sizes[i], NULL));
        start(b.queue, &(struct job){kernel}, NULL, NULL);
    }
    say_counter();
}

// Each loop has a counter that lives across a barrier, in a group of 64 and in one of 4096.
// Twenty loops, whose tests look at `value`.
static void run_loops(const char *value, const char *ending) {
    b = open_best_device();
    char text[4096], *end = text;
    end += sprintf(end, "kernel void loopy(volatile global int *total) {\nint n = 1;\n");
    for (int i = 0; i < 20; i++) end += sprintf(end, "while (%s < -%d)\nn++;\n", value, i);
    sprintf(end, "%s\natomic_add(total, n);\n}\n", ending);
    cl_kernel kernel = new_kernel(&b, built(from_text(&b, text), NULL), "loopy");
    for (size_t group = 64; group <= 4096; group *= 64)
        OK(clEnqueueNDRangeKernel(b.queue, kernel, 1, NULL, &group, &group, NO_EVENTS));
    say_counter();
}

static void many_loops(ARGS) { run_loops("*total + (int)get_local_id(0)", "barrier(CLK_LOCAL_MEM_FENCE);"); }

static void uniform_loops(ARGS) { run_loops("*total", ""); }

static void own_name(ARGS) {
    b = open_best_device();
    const char *text = "kernel void named(global int *x) { if (!*x) printf(\"I am %s\\n\", __func__); }";
    launch(b.queue, new_kernel(&b, built(from_text(&b, text), NULL), "named"), NULL, NULL);
    say_counter();
}

// lasting FILE: the kernels of lasting.cl.
static void lasting(char **args) {
    b = open_best_device();
    cl_program program = from_file(&b, args[0]);
    int seven = 7;
    if (args[1]) OK(clSetProgramSpecializationConstant(program, atoi(args[1]), sizeof seven, &seven));
    built(program, "-cl-std=CL2.0");
    const char *names[] = {"remember", "advance", "remember", "recall"};
    for (size_t i = 0; i < COUNT(names); i++) launch(b.queue, new_kernel(&b, program, names[i]), NULL, NULL);
    say_counter();
}

// const_helper FILE: the kernel of const_helper.cl.
static void const_helper(char **args) {
    b = open_best_device();
    start(b.queue, &(struct job){new_kernel(&b, built(from_file(&b, args[0]), NULL), "thrice")}, NULL, NULL);
    say_counter();
}

static void prints_its_place(ARGS) {
    b = open_best_device();
    const char *text =
        "#define STRING(x) #x\n"
        "#define VALUE(x) STRING(x)\n"
        "kernel void pretty(global int *x) { if (!*x) printf(\"%s\\n\", __PRETTY_FUNCTION__); }\n"
        "#line 500 \"gen.py\"\n"
        "kernel void placed(global int *x) {\n"
        "    if (!*x) printf(\"%s:%d %s\\n\", __FILE__, __LINE__, VALUE(CHAR_BIT));\n"
        "}\n";
    cl_program program = built(from_text(&b, text), NULL);
    launch(b.queue, new_kernel(&b, program, "pretty"), NULL, NULL);
    OK(clFinish(b.queue));
    launch(b.queue, new_kernel(&b, program, "placed"), NULL, NULL);
    say_counter();
}

static _Atomic int callbacks, sleepless_callbacks;

// A thread that waits for another goes to sleep, which the kernel counts.
static void CL_CALLBACK let_go(cl_event event, cl_int status, void *waits) {
    struct rusage before, after;
    getrusage(RUSAGE_THREAD, &before);
    if (waits) OK(clWaitForEvents(1, &event));
    OK(clReleaseCommandQueue(b.queue));
    OK(clReleaseContext(b.context));
    getrusage(RUSAGE_THREAD, &after);
    sleepless_callbacks += after.ru_nvcsw - before.ru_nvcsw < 10;
    callbacks++;
}

// releases_in_callbacks [waits]
static void releases_in_callbacks(char **args) {
    b = open_best_device();
    for (int i = 0; i < 40; i++) {
        cl_event gate = clCreateUserEvent(b.context, NULL), done;
        OK(clRetainCommandQueue(b.queue));
        OK(clRetainContext(b.context));
        launch(b.queue, b.bump, gate, &done);
        OK(clSetEventCallback(done, CL_COMPLETE, let_go, args[0]));
        OK(clSetUserEventStatus(gate, CL_COMPLETE));
        while (callbacks == i) sleep_ms(1);
    }
    say("sleepless_callbacks", sleepless_callbacks);
    say_counter();
}

// Ends as soon as a poll shows that its launch has.
static void polls_and_exits(ARGS) {
    b = open_best_device();
    cl_event done;
    launch(b.queue, b.bump, NULL, &done);
    OK(clFlush(b.queue));
    for (cl_int status = CL_QUEUED; status != CL_COMPLETE;)
        OK(clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
}

static void never_starts(ARGS) {
    b = open_best_device();
    launch(b.queue, b.bump, clCreateUserEvent(b.context, NULL), NULL);
}

static void no_launch(ARGS) { b = open_best_device(); }

CASES(CASE(does_not_compile), CASE(bad_launches), CASE(references), CASE(all_local_memory),
      CASE(many_loops), CASE(uniform_loops), CASE(own_name), CASE(lasting), CASE(const_helper),
      CASE(prints_its_place), CASE(releases_in_callbacks), CASE(polls_and_exits), CASE(never_starts),
      CASE(no_launch))
