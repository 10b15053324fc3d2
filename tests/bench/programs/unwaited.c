/* Launches, polls until the work has ended, and is killed a set time later. It never waits. */

#include "common.h"
#include <signal.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: unwaited MILLISECONDS_TO_LIVE MILLISECONDS_BETWEEN_BATCHES\n", stderr);
        return 2;
    }
    struct setup setup = set_up();
    cl_kernel kernel = new_kernel(setup);
    set_argument(kernel, 0);
    /* The pause moves the last command's end against a recorder's own rhythm. */
    for (int i = 0; i < 50; i++) launch(setup.queue, kernel);
    usleep(atoi(argv[2]) * 1000);
    for (int i = 0; i < 50; i++) launch(setup.queue, kernel);

    cl_event last;
    CHECK(clEnqueueMarkerWithWaitList(setup.queue, 0, NULL, &last));
    CHECK(clFlush(setup.queue));
    for (cl_int status = CL_QUEUED; status > CL_COMPLETE; usleep(100))
        CHECK(clGetEventInfo(last, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    usleep(atoi(argv[1]) * 1000);
    raise(SIGKILL);
}
