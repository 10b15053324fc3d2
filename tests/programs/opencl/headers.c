// Builds one source again and again, with a header that changes in between, as a code generator does.
#include <sys/stat.h>

#include "opencl/counted.h"

static struct bench b;

// The kernel of each version adds its step to the counter, and is launched so many times.
static const struct { int step, launches; } VERSIONS[] = {{1, 1}, {100, 2}, {1, 4}};

static void write_text(const char *path, const char *text) { write_file(path, text, strlen(text)); }

static cl_program including(const char *name) {
    char text[256];
    sprintf(text, "#include %s\nkernel void tick(global int *counter) { *counter += STEP; }", name);
    return from_text(&b, text);
}

static void run_versions(cl_program (*build)(const char *header)) {
    b = open_bench();
    mkdir("include", 0777);
    for (size_t i = 0; i < COUNT(VERSIONS); i++) {
        char header[64];
        sprintf(header, "#define STEP %d\n", VERSIONS[i].step);
        cl_kernel kernel = new_kernel(&b, build(header), "tick");
        for (int n = 0; n < VERSIONS[i].launches; n++) launch(b.queue, kernel, NULL, NULL);
    }
    say("counter", read_counter(&b));
}

static cl_program from_folder(const char *header) {
    write_text("include/increment.h", header);
    return built(including("<increment.h>"), "-I include");
}

static cl_program from_working_folder(const char *header) {
    write_text("increment.h", header);
    return built(including("\"increment.h\""), NULL);
}

static cl_program from_nested_macro(const char *header) {
    write_text("include/outer.h", "#ifdef __OPENCL_VERSION__\n#include INNER\n#endif\n");
    write_text("include/increment.h", header);
    return built(including("\"outer.h\""), "-Iinclude -DINNER=<increment.h>");
}

static cl_program from_header_program(const char *header) {
    cl_program object = including("\"increment.h\""), embedded = from_text(&b, header);
    const char *name = "increment.h";
    OK(clCompileProgram(object, 0, NULL, NULL, 1, &embedded, &name, NULL, NULL));
    return clLinkProgram(b.context, 0, NULL, NULL, 1, &object, NULL, NULL, NULL);
}

static cl_program without_including(const char *header) {
    write_text("increment.h", header);
    return built(from_text(&b, "// #include \"increment.h\"\nkernel void tick(global int *n) { ++*n; }"), "-I.");
}

static void folder(ARGS) { run_versions(from_folder); }
static void working_folder(ARGS) { run_versions(from_working_folder); }
static void nested_macro(ARGS) { run_versions(from_nested_macro); }
static void header_program(ARGS) { run_versions(from_header_program); }
static void no_header(ARGS) { run_versions(without_including); }

CASES(CASE(folder), CASE(working_folder), CASE(nested_macro), CASE(header_program), CASE(no_header))
