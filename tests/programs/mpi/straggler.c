// In each step every rank works, waits for its device and meets the others. One rank has more to do.
#include <mpi.h>

#include "opencl/common.h"

enum { STEPS = 3, SLOW_RANK = 2, SLOW_LAUNCHES = 200 };

int main(int argc, char **argv) {
    int rank, total;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    struct bench b = open_bench();
    cl_kernel churn = new_kernel(&b, b.program, "churn");
    for (int step = 0; step < STEPS; step++) {
        launch(b.queue, b.bump, NULL, NULL);
        for (int i = rank == SLOW_RANK ? SLOW_LAUNCHES : 1; i > 0; i--)
            launch(b.queue, churn, NULL, NULL);
        OK(clFinish(b.queue));
        MPI_Barrier(MPI_COMM_WORLD);
    }
    int counter = read_counter(&b);
    MPI_Reduce(&counter, &total, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) say("counter", total);
    MPI_Finalize();
}
