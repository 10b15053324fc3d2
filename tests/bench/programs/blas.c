/* blas ROUNDS: runs routines of CLBlast, whose tests' package has the library but no header. */

#include "common.h"

enum { ROW_MAJOR = 101, AS_IT_IS = 111, SIDE = 2048, ITEMS = SIDE * SIDE };

/* A vector or a matrix is a buffer, an offset and a stride. */
#define ARRAY cl_mem, size_t, size_t
#define QUEUE cl_command_queue *, cl_event *
int CLBlastSaxpy(size_t, float, ARRAY, ARRAY, QUEUE);
int CLBlastSdot(size_t, cl_mem, size_t, ARRAY, ARRAY, QUEUE);
int CLBlastSgemv(int, int, size_t, size_t, float, ARRAY, ARRAY, float, ARRAY, QUEUE);
int CLBlastSger(int, size_t, size_t, float, ARRAY, ARRAY, ARRAY, QUEUE);
int CLBlastSgemm(int, int, int, size_t, size_t, size_t, float, ARRAY, ARRAY, float, ARRAY, QUEUE);

int main(int argc, char **argv) {
    cl_command_queue queue = set_up().queue;
    cl_context context;
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL));
    float *zeros = calloc(ITEMS, sizeof *zeros);
    cl_mem buffers[3];
    for (int i = 0; i < 3; i++)
        buffers[i] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, ITEMS * sizeof *zeros, zeros, NULL);
    cl_mem a = buffers[0], b = buffers[1], c = buffers[2];

    /* Round and odd sizes lead to different kernels. */
    for (int round = 0; argc > 1 && round < atoi(argv[1]); round++) {
        for (size_t odd = 0; odd < 2; odd++) {
            size_t n = SIDE - 7 * odd;
            CHECK(CLBlastSaxpy(n * n, 2, a, 0, 1, b, 0, 1, &queue, NULL));
            CHECK(CLBlastSgemv(ROW_MAJOR, AS_IT_IS, n, n, 1, a, 0, n, b, 0, 1, 1, c, 0, 1, &queue, NULL));
        }
        CHECK(CLBlastSdot(ITEMS, c, 0, a, 0, 1, b, 0, 1, &queue, NULL));
        CHECK(CLBlastSger(ROW_MAJOR, SIDE, SIDE, 1, b, 0, 1, c, 0, 1, a, 0, SIDE, &queue, NULL));
        CHECK(CLBlastSgemm(ROW_MAJOR, AS_IT_IS, AS_IT_IS, 256, 256, 256, 1, a, 0, 256, b, 0, 256, 1, c, 0,
                           256, &queue, NULL));
        CHECK(clFinish(queue));
    }
}
