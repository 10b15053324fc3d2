// What a program may do while its kernels are measured. The argument names a case.

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include <cuda_runtime.h>

constexpr unsigned BLOCKS = 8, BLOCK = 256, THREADS = 4, LAUNCHES = 10;

extern "C" __global__ void chosen(unsigned *tally) { atomicAdd(tally, 1); }

extern "C" __global__ void other(unsigned *tally) { atomicAdd(tally, 2); }

extern "C" __global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {
    }
}

#define CUDA(call)                                                        \
    if (cudaError_t error = (call)) {                                     \
        std::fprintf(stderr, #call ": %s\n", cudaGetErrorString(error)); \
        std::exit(1);                                                     \
    }

static unsigned *new_tally() {
    unsigned *tally;
    CUDA(cudaMalloc(&tally, sizeof *tally));
    CUDA(cudaMemset(tally, 0, sizeof *tally));
    CUDA(cudaDeviceSynchronize());
    return tally;
}

static void print(const unsigned *tally) {
    unsigned value;
    CUDA(cudaDeviceSynchronize());
    CUDA(cudaMemcpy(&value, tally, sizeof value, cudaMemcpyDefault));
    std::printf("tally=%u\n", value);
}

static cudaStream_t new_stream() {
    cudaStream_t stream;
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

static void threads() {
    unsigned *tally = new_tally();
    std::vector<std::thread> running;
    for (unsigned thread = 0; thread < THREADS; thread++) {
        running.emplace_back([tally, stream = new_stream()] {
            for (unsigned launch = 0; launch < LAUNCHES; launch++) {
                chosen<<<BLOCKS, BLOCK, 0, stream>>>(tally);
                other<<<BLOCKS, BLOCK, 0, stream>>>(tally);
            }
        });
    }
    for (std::thread &thread : running) {
        thread.join();
    }
    print(tally);
}

// Two contexts, one after the other.
static void resets() {
    for (int context = 0; context < 2; context++) {
        unsigned *tally = new_tally();
        chosen<<<BLOCKS, BLOCK>>>(tally);
        spin<<<BLOCKS, BLOCK>>>(1000000);
        print(tally);
        CUDA(cudaDeviceReset());
    }
}

// Of three launches, one is refused and one comes while another stream is being captured.
static void captures() {
    unsigned *tally = new_tally();
    cudaStream_t captured = new_stream(), beside = new_stream();
    cudaGraph_t graph;
    chosen<<<BLOCKS, 100 * BLOCK>>>(tally);
    std::printf("refused=%d\n", cudaGetLastError() != cudaSuccess);
    chosen<<<BLOCKS, BLOCK, 0, beside>>>(tally);
    CUDA(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
    chosen<<<BLOCKS, BLOCK, 0, captured>>>(tally);
    chosen<<<BLOCKS, BLOCK, 0, beside>>>(tally);
    CUDA(cudaStreamEndCapture(captured, &graph));
    print(tally);
}

// Keeps every multiprocessor busy for some seconds.
static void is_killed() {
    for (int launch = 0; launch < 50; launch++) {
        spin<<<1024, BLOCK>>>(100000000);
    }
    CUDA(cudaDeviceSynchronize());
    std::raise(SIGKILL);
}

int main(int, char **arguments) {
    std::string name = arguments[1];
    (name == "threads" ? threads : name == "resets" ? resets : name == "captures" ? captures : is_killed)();
}
