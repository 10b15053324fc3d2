/* Builds OpenCL C on the first device, and lists or runs its kernels.

   device OPTIONS FILE... --                       prints the kernels' names
   device OPTIONS FILE... -- KERNEL BYTES ...      runs each over 12 x 4 work-items in groups of 4 x 2

   A kernel takes 4096 zeroed uints, and BYTES of counters unless that is 0. Each buffer is printed
   on a line. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) do { cl_int e = (call); if (e) { fprintf(stderr, "%s: %d\n", #call, e); exit(1); } } while (0)

enum { OUTPUTS = 4096, MAX_TEXT = 1 << 20, MAX_UNITS = 8 };
static cl_device_id device;
static cl_context context;
static char text[MAX_TEXT];

static void check_build(cl_program program, cl_int status) {
  if (status && program && !clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, MAX_TEXT, text, NULL))
    fputs(text, stderr);
  CHECK(status);
}

static cl_program build(const char *options, char **files, int count) {
  cl_program units[MAX_UNITS];
  cl_int status;
  for (int i = 0; i < count; i++) {
    FILE *file = fopen(files[i], "rb");
    size_t length = fread(text, 1, MAX_TEXT, file);
    const char *source = text;
    fclose(file);
    units[i] = clCreateProgramWithSource(context, 1, &source, &length, NULL);
    check_build(units[i], count == 1 ? clBuildProgram(units[i], 0, NULL, options, NULL, NULL)
                                     : clCompileProgram(units[i], 0, NULL, options, 0, NULL, NULL, NULL, NULL));
  }
  if (count == 1) return units[0];
  cl_program linked = clLinkProgram(context, 0, NULL, "", count, units, NULL, NULL, &status);
  check_build(linked, status);
  return linked;
}

static void run(cl_command_queue queue, cl_program program, const char *name, size_t counter_bytes) {
  const size_t global[] = {12, 4}, local[] = {4, 2}, bytes[] = {OUTPUTS * sizeof(cl_uint), counter_bytes};
  cl_int status;
  cl_kernel kernel = clCreateKernel(program, name, &status);
  CHECK(status);
  cl_uint *outputs = calloc(1, bytes[0]);
  cl_ulong *counters = calloc(1, bytes[1]);
  void *host[] = {outputs, counters};
  cl_mem buffers[2];
  for (int i = 0; i < 2 && bytes[i]; i++) {
    buffers[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes[i], host[i], NULL);
    CHECK(clSetKernelArg(kernel, i, sizeof(cl_mem), &buffers[i]));
  }
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, global, local, 0, NULL, NULL));
  for (int i = 0; i < 2 && bytes[i]; i++)
    CHECK(clEnqueueReadBuffer(queue, buffers[i], CL_TRUE, 0, bytes[i], host[i], 0, NULL, NULL));
  for (size_t i = 0; i < OUTPUTS; i++) printf("%u ", outputs[i]);
  puts("");
  for (size_t i = 0; i < counter_bytes / sizeof(cl_ulong); i++) printf("%llu ", (unsigned long long)counters[i]);
  puts("");
}

int main(int argc, char **argv) {
  cl_platform_id platform;
  CHECK(clGetPlatformIDs(1, &platform, NULL));
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  int dashes = 2;
  while (strcmp(argv[dashes], "--")) dashes++;
  cl_program program = build(argv[1], argv + 2, dashes - 2);
  if (dashes + 1 == argc) {
    CHECK(clGetProgramInfo(program, CL_PROGRAM_KERNEL_NAMES, MAX_TEXT, text, NULL));
    puts(text);
  }
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  for (int i = dashes + 1; i + 1 < argc; i += 2) run(queue, program, argv[i], strtoul(argv[i + 1], NULL, 10));
  return 0;
}
