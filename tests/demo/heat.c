// Heat spreading across a plate: the program that `make demo` records.
//
// It has the shape of many real solvers: a stencil on every step, a small kernel that holds the
// heater at its temperature, and now and then a reduction that the host waits for.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 256, HEATER = 48, STEPS = 3000, STEPS_PER_CHECK = 100 };

static const char *SOURCE =
    "kernel void diffuse(global const float *now, global float *next) {\n"
    "    int i = (get_global_id(1) + 1) * SIDE + get_global_id(0) + 1;\n"
    "    next[i] = 0.25f * (now[i - 1] + now[i + 1] + now[i - SIDE] + now[i + SIDE]);\n"
    "}\n"
    "kernel void heat_source(global float *plate) {\n"
    "    int corner = (SIDE - get_global_size(0)) / 2;\n"
    "    plate[(corner + get_global_id(1)) * SIDE + corner + get_global_id(0)] = 100.0f;\n"
    "}\n"
    "kernel void sum_rows(global const float *plate, global float *sums) {\n"
    "    int row = get_global_id(0);\n"
    "    float sum = 0;\n"
    "    for (int x = 0; x < SIDE; x++) sum += plate[row * SIDE + x];\n"
    "    sums[row] = sum;\n"
    "}\n";

static void check(cl_int status, const char *step) {
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "heat: cannot %s (OpenCL error %d)\n", step, status);
    exit(1);
}

// A GPU if there is one, and otherwise any device.
static cl_device_id best_device(void) {
    cl_platform_id platforms[16];
    cl_uint count;
    check(clGetPlatformIDs(16, platforms, &count), "find an OpenCL platform");
    cl_device_id best = NULL;
    for (cl_uint i = 0; i < count && i < 16; i++) {
        cl_device_id device;
        cl_device_type type;
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL)) continue;
        clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
        if (!best || type & CL_DEVICE_TYPE_GPU) best = device;
    }
    check(best ? CL_SUCCESS : CL_DEVICE_NOT_FOUND, "find an OpenCL device");
    return best;
}

static void launch(cl_command_queue queue, cl_kernel kernel, size_t width, size_t height,
                   cl_mem first, cl_mem second) {
    check(clSetKernelArg(kernel, 0, sizeof first, &first), "set an argument");
    if (second) check(clSetKernelArg(kernel, 1, sizeof second, &second), "set an argument");
    size_t size[] = {width, height};
    check(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, size, NULL, 0, NULL, NULL), "launch");
}

// Draws the middle of the plate.
static void draw(const float *plate) {
    for (int y = SIDE / 4; y <= 3 * SIDE / 4; y += SIDE / 24) {
        for (int x = SIDE / 8; x < 7 * SIDE / 8; x += SIDE / 64)
            putchar(" .:-=+*#%@"[lroundf(9 * sqrtf(plate[y * SIDE + x] / 100))]);
        putchar('\n');
    }
}

int main(void) {
    cl_int status;
    cl_device_id device = best_device();
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "create a context");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
    check(status, "create a queue");

    char options[32];
    snprintf(options, sizeof options, "-DSIDE=%d", SIDE);
    cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, &status);
    check(clBuildProgram(program, 1, &device, options, NULL, NULL), "build the kernels");
    cl_kernel diffuse = clCreateKernel(program, "diffuse", &status);
    cl_kernel heat_source = clCreateKernel(program, "heat_source", &status);
    cl_kernel sum_rows = clCreateKernel(program, "sum_rows", &status);

    static float plate[SIDE * SIDE], sums[SIDE];
    cl_mem now = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof plate, NULL, &status);
    cl_mem next = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof plate, NULL, &status);
    cl_mem row_sums = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof sums, NULL, &status);
    check(clEnqueueWriteBuffer(queue, now, CL_TRUE, 0, sizeof plate, plate, 0, NULL, NULL), "write");
    check(clEnqueueCopyBuffer(queue, now, next, 0, 0, sizeof plate, 0, NULL, NULL), "copy");

    double mean = 0;
    for (int step = 1; step <= STEPS; step++) {
        launch(queue, diffuse, SIDE - 2, SIDE - 2, now, next);
        launch(queue, heat_source, HEATER, HEATER, next, NULL);
        cl_mem previous = now;
        now = next;
        next = previous;
        if (step % STEPS_PER_CHECK) continue;

        launch(queue, sum_rows, SIDE, 1, now, row_sums);
        check(clEnqueueReadBuffer(queue, row_sums, CL_TRUE, 0, sizeof sums, sums, 0, NULL, NULL),
              "read");
        mean = 0;
        for (int row = 0; row < SIDE; row++) mean += sums[row] / (SIDE * SIDE);
    }
    check(clEnqueueReadBuffer(queue, now, CL_TRUE, 0, sizeof plate, plate, 0, NULL, NULL), "read");
    draw(plate);
    printf("Mean temperature after %d steps: %.2f degrees\n", STEPS, mean);
    return 0;
}
