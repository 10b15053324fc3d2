// The ways in which programs come by their kernels and launch them. Each case takes the path of
// counted.cl, or of a module made from it.
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "opencl/counted.h"

static struct bench b;

static cl_program open_program(const char *path) {
    b = open_best_device();
    return built(from_file(&b, path), NULL);
}

static void run_collatz(cl_program program) {
    struct job job = JOB(&b, program, collatz);
    run(b.queue, &job);
}

static void exact(char **args) {
    cl_program program = open_program(args[0]);
    struct job jobs[] = {JOB(&b, program, collatz), JOB(&b, program, branches), JOB(&b, program, nests)};
    for (struct job *job = jobs; job < jobs + COUNT(jobs); job++) {
        run(b.queue, job);
        set_input(&b, job, 5000);
        OK(clEnqueueNDRangeKernel(b.queue, job->kernel, 1, NULL, GLOBAL, NULL, NO_EVENTS));
        check(b.queue, job, 1);
    }
    say_tallies();
}

static void past_32_bits(char **args) {
    cl_program program = open_program(args[0]);
    struct job job = JOB(&b, program, billions);
    run(b.queue, &job);
    say_tallies();
}

// Says the counts so far after each of six launches on different numbers.
static void series(char **args) {
    cl_program program = open_program(args[0]);
    struct job job = JOB(&b, program, collatz), other = JOB(&b, program, nests);
    for (int i = 0; i < 6; i++) {
        set_input(&b, &job, 1 + 999 * i);
        run(b.queue, &job);
        say_tallies();
        start(b.queue, &other, NULL, NULL);
    }
    OK(clFinish(b.queue));
}

static void clones(char **args) {
    cl_program program = open_program(args[0]);
    cl_kernel all[8];
    cl_uint count, arguments;
    OK(clCreateKernelsInProgram(program, COUNT(all), all, &count));
    say("kernels", count);
    OK(clReleaseProgram(program));
    struct job job = {0};
    for (cl_uint i = 0; i < count; i++) {
        char name[64];
        OK(clGetKernelInfo(all[i], CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL));
        if (strcmp(name, "collatz")) OK(clReleaseKernel(all[i]));
        else job = job_of(&b, all[i], collatz);
    }
    run(b.queue, &job);

    // A clone keeps the arguments that the original had.
    struct job clone = job;
    REQUIRE(clone.kernel = clCloneKernel(job.kernel, NULL));
    set_input(&b, &job, 300);
    run(b.queue, &clone);
    run(b.queue, &job);
    OK(clRetainKernel(clone.kernel));
    OK(clReleaseKernel(clone.kernel));
    OK(clReleaseKernel(job.kernel));
    set_input(&b, &clone, 700);
    run(b.queue, &clone);
    OK(clGetKernelInfo(clone.kernel, CL_KERNEL_NUM_ARGS, sizeof arguments, &arguments, NULL));
    say("arguments", arguments);
    say("third_argument", clSetKernelArg(clone.kernel, 2, sizeof job.out, &job.out));

    // Only the kernel still holds the program. PoCL lets it be used, and Intel's runtime does not.
    OK(clGetKernelInfo(clone.kernel, CL_KERNEL_PROGRAM, sizeof program, &program, NULL));
    cl_kernel late = clCreateKernel(program, "nests", NULL);
    if (late) {
        job = job_of(&b, late, nests);
        run(b.queue, &job);
    }
    say_tallies();
}

static void svm(char **args) {
    cl_kernel kernel = clCreateKernel(open_program(args[0]), "collatz", NULL);
    ulong numbers[ITEMS], *shared = clSVMAlloc(b.context, CL_MEM_READ_WRITE, 2 * BYTES, 0);
    fill(numbers, 9);
    OK(clEnqueueSVMMemcpy(b.queue, CL_TRUE, shared, numbers, BYTES, NO_EVENTS));
    OK(clSetKernelArgSVMPointer(kernel, 0, shared));
    OK(clSetKernelArgSVMPointer(kernel, 1, shared + ITEMS));
    OK(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof shared, &shared));
    start(b.queue, &(struct job){kernel}, NULL, NULL);
    OK(clEnqueueSVMMemcpy(b.queue, CL_TRUE, numbers, shared + ITEMS, BYTES, NO_EVENTS));
    replay(collatz, 9, numbers);
    say_tallies();
}

static void usm(char **args) {
    cl_kernel kernel = clCreateKernel(open_program(args[0]), "collatz", NULL);
    EXTENSION(b.platform, clSharedMemAllocINTEL);
    EXTENSION(b.platform, clSetKernelArgMemPointerINTEL);
    ulong *shared = clSharedMemAllocINTEL(b.context, b.device, NULL, 2 * BYTES, 0, NULL);
    cl_bool yes = CL_TRUE;
    fill(shared, 9);
    OK(clSetKernelArgMemPointerINTEL(kernel, 0, shared));
    OK(clSetKernelArgMemPointerINTEL(kernel, 1, shared + ITEMS));
    OK(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL, sizeof yes, &yes));
    start(b.queue, &(struct job){kernel}, NULL, NULL);
    OK(clFinish(b.queue));
    replay(collatz, 9, shared + ITEMS);
    say_tallies();
}

static cl_program compiled_part(cl_program header, const char *options) {
    const char *name = "kernels/counted.cl";
    cl_program part = from_text(&b, "#include \"kernels/counted.cl\"\n");
    OK(clCompileProgram(part, 0, NULL, options, 1, &header, &name, NULL, NULL));
    return part;
}

static void linked(char **args) {
    b = open_best_device();
    cl_program header = from_file(&b, args[0]), helper = compiled_part(header, "-DPART=2");
    cl_program parts[] = {
        compiled_part(header, "-DPART=1"),
        clLinkProgram(b.context, 0, NULL, "-create-library", 1, &helper, NULL, NULL, NULL),
    };
    OK(clReleaseProgram(helper));
    OK(clReleaseProgram(header));
    cl_program program = clLinkProgram(b.context, 0, NULL, NULL, 2, parts, NULL, NULL, NULL);
    REQUIRE(program);
    for (size_t i = 0; i < COUNT(parts); i++) OK(clReleaseProgram(parts[i]));
    run_collatz(program);
    say_tallies();
}

static atomic_int called_back;

static void start_in_callback(cl_program program, void *job) {
    *(struct job *)job = JOB(&b, program, collatz);
    start(b.queue, job, NULL, NULL);
    called_back++;
}

static void callbacks(char **args) {
    b = open_best_device();
    struct job job;
    OK(clBuildProgram(from_file(&b, args[0]), 0, NULL, NULL, start_in_callback, &job));
    while (called_back < 1) sleep_ms(1);
    check(b.queue, &job, 1);

    cl_program object = from_file(&b, args[0]);
    OK(clCompileProgram(object, 0, NULL, NULL, 0, NULL, NULL, NULL, NULL));
    REQUIRE(clLinkProgram(b.context, 0, NULL, NULL, 1, &object, start_in_callback, &job, NULL));
    while (called_back < 2) sleep_ms(1);
    check(b.queue, &job, 1);
    say_tallies();
}

// The included file is gone by the first launch, which comes from a thread with little stack.
static void *run_collatz_in_thread(void *program) {
    run_collatz(program);
    return NULL;
}

static void fleeting_include(char **args) {
    b = open_best_device();
    size_t size;
    char *text = read_file(args[0], &size);
    REQUIRE(!mkdir("folder", 0700));
    write_file("folder/fleeting.h", text, size);
    cl_program program = built(from_text(&b, "#include <fleeting.h>\n"), "-I folder");
    REQUIRE(!unlink("folder/fleeting.h") && !rmdir("folder"));
    pthread_attr_t small;
    pthread_t thread;
    REQUIRE(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 128 << 10));
    REQUIRE(!pthread_create(&thread, &small, run_collatz_in_thread, program));
    pthread_join(thread, NULL);
    say_tallies();
}

// The first run saves its binary and loads it again. A later run finds it saved.
static void cached(char **args) {
    b = open_best_device();
    size_t size;
    if (access("cache.bin", F_OK)) {
        cl_program program = built(from_file(&b, args[0]), NULL);
        OK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
        char *binary = malloc(size);
        OK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
        write_file("cache.bin", binary, size);
        OK(clReleaseProgram(program));
    }
    const unsigned char *binary = (void *)read_file("cache.bin", &size);
    say("binary_is_ours", !!memmem(binary, size, "gprec_", 6));
    run_collatz(built(clCreateProgramWithBinary(b.context, 1, &b.device, &size, &binary, NULL, NULL), NULL));
    say_tallies();
}

// One program on every device of the platform.
static void devices(char **args) {
    cl_device_id all[8];
    cl_uint count;
    OK(clGetPlatformIDs(1, &b.platform, NULL));
    OK(clGetDeviceIDs(b.platform, CL_DEVICE_TYPE_ALL, COUNT(all), all, &count));
    say("devices", count);
    b.context = clCreateContext(NULL, count, all, NULL, NULL, NULL);
    struct job job = JOB(&b, built(from_file(&b, args[0]), NULL), collatz);
    for (cl_uint i = 0; i < 2 * count; i++) {
        b.device = all[i % count];
        set_input(&b, &job, 1 + i);
        run(new_queue(&b, 0), &job);
    }
    say_tallies();
}

enum { THREADS = 4, LAUNCHES = 50 };

static int waits_in_turn;

static void *launch_many(void *job) {
    static atomic_int threads;
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    cl_command_queue queue = new_queue(&b, threads++ % 2 ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0);
    for (int i = 0; i < LAUNCHES; i++) start(queue, job, NULL, NULL);
    if (waits_in_turn) pthread_mutex_lock(&turn);
    OK(clFinish(queue));
    if (waits_in_turn) pthread_mutex_unlock(&turn);
    return NULL;
}

// Threads launch one kernel object at once, each on a queue of its own. With a second argument, only
// one of them waits at a time.
static void queues(char **args) {
    waits_in_turn = args[1] != NULL;
    cl_program program = open_program(args[0]);
    struct job job = JOB(&b, program, nests);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) REQUIRE(!pthread_create(threads + i, NULL, launch_many, &job));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    check(b.queue, &job, THREADS * LAUNCHES);
    say("launches", THREADS * LAUNCHES);
    say_tallies();
}

// One launch is held up for a while, and one for ever.
static void user_events(char **args) {
    cl_program program = open_program(args[0]);
    struct job held = JOB(&b, program, collatz), free = JOB(&b, program, nests);
    cl_command_queue any_order = new_queue(&b, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_event gate = clCreateUserEvent(b.context, NULL);
    start(any_order, &held, gate, NULL);
    run(b.queue, &free);
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(any_order));
    check(b.queue, &held, 1);
    say_tallies();
    start(b.queue, &free, clCreateUserEvent(b.context, NULL), NULL);
    OK(clFlush(b.queue));
}

static void killed(char **args) {
    cl_program program = open_program(args[0]);
    struct job job = JOB(&b, program, collatz);
    run(b.queue, &job);
    // The last launch has the same results, so its counts can be said before it.
    check(b.queue, &job, 1);
    say_tallies();
    cl_event event;
    start(b.queue, &job, NULL, &event);
    OK(clWaitForEvents(1, &event));
    raise(SIGKILL);
}

CASES(CASE(exact), CASE(past_32_bits), CASE(series), CASE(clones), CASE(svm), CASE(usm), CASE(linked),
      CASE(callbacks), CASE(fleeting_include), CASE(cached), CASE(devices), CASE(queues),
      CASE(user_events), CASE(killed))
