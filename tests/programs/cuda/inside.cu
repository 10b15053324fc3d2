// Kernels whose insides are known by arithmetic. It checks their results. Tests find lines by the
// markers in their comments, also in the traces of testdata/cuda-kernels: to move one, record again.

#include <cstdio>
#include <cstdlib>
#include <vector>

#include <cuda_runtime.h>

constexpr unsigned WARP = 32, BLOCK = 256;
constexpr unsigned WALKERS = 64 * BLOCK, WALKS = 3;
constexpr unsigned LINKS = 1u << 24, CHASERS = 128 * WARP, HOPS = 20000;
constexpr unsigned CELLS = 1u << 24, BUMPS = 4;

// Each thread loops as often as its datum says.
extern "C" __global__ void walk(const unsigned *trips, unsigned *out) {
    unsigned id = blockIdx.x * blockDim.x + threadIdx.x;  // walk starts
    unsigned state = id, mine = trips[id];
#pragma unroll 1
    for (unsigned trip = 0; trip < mine; trip++) {
        state = state * 1664525u + 1013904223u;  // walk loops
    }
    out[id] = state;
}

// Each load needs the one before it, and the links do not fit in a cache.
extern "C" __global__ void chase(const unsigned *links, unsigned key, unsigned *out) {
    unsigned id = blockIdx.x * blockDim.x + threadIdx.x, at = id;
#pragma unroll 1
    for (unsigned hop = 0; hop < HOPS; hop++) {
        unsigned link = links[at];  // chase loads
        at = link ^ key;            // chase uses
    }
    out[id] = at;
}

// A replay that did not restore memory would add too much.
extern "C" __global__ void bump(unsigned *cells) {
    cells[blockIdx.x * blockDim.x + threadIdx.x] += 1;
}

__device__ __noinline__ unsigned scramble(unsigned value) {
    return value * value + 7;  // scramble works
}

// Only the odd warps make the call.
__global__ void caller(unsigned *out) {
    unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
    out[id] = id / WARP % 2 ? scramble(id) : id;
}

extern "C" __global__ void in_graph(unsigned *out) {
    out[blockIdx.x * blockDim.x + threadIdx.x] += 2;
}

static void require(bool holds, const char *what) {
    if (!holds) {
        std::fprintf(stderr, "%s failed: %s\n", what, cudaGetErrorString(cudaGetLastError()));
        std::exit(1);
    }
}

#define CUDA(call) require((call) == cudaSuccess, #call)

static unsigned *upload(const std::vector<unsigned> &values) {
    unsigned *device;
    CUDA(cudaMalloc(&device, values.size() * sizeof(unsigned)));
    CUDA(cudaMemcpy(device, values.data(), values.size() * sizeof(unsigned), cudaMemcpyDefault));
    return device;
}

static std::vector<unsigned> download(const unsigned *device, size_t count) {
    std::vector<unsigned> values(count);
    CUDA(cudaMemcpy(values.data(), device, count * sizeof(unsigned), cudaMemcpyDefault));
    return values;
}

static void run_walks() {
    std::vector<unsigned> trips(WALKERS);
    unsigned *out = upload(trips);
    for (unsigned launch = 0; launch < WALKS; launch++) {
        for (unsigned id = 0; id < WALKERS; id++) {
            trips[id] = id * 7 % (41 + 30 * launch);
        }
        walk<<<WALKERS / BLOCK, BLOCK>>>(upload(trips), out);
        std::vector<unsigned> states = download(out, WALKERS);
        for (unsigned id = 0; id < WALKERS; id++) {
            unsigned state = id;
            for (unsigned trip = 0; trip < trips[id]; trip++) {
                state = state * 1664525u + 1013904223u;
            }
            require(states[id] == state, "walk");
        }
    }
}

static void run_chase() {
    const unsigned key = 0x5a5a;
    auto next = [](unsigned at) { return (at * 1664525u + 1013904223u) % LINKS; };
    std::vector<unsigned> links(LINKS);
    for (unsigned at = 0; at < LINKS; at++) {
        links[at] = next(at) ^ key;
    }
    unsigned *out = upload(std::vector<unsigned>(CHASERS)), at = 0;
    chase<<<CHASERS / WARP, WARP>>>(upload(links), key, out);
    for (unsigned hop = 0; hop < HOPS; hop++) {
        at = next(at);
    }
    require(download(out, 1)[0] == at, "chase");
}

static void run_bumps() {
    unsigned *cells = upload(std::vector<unsigned>(CELLS));
    for (unsigned launch = 0; launch < BUMPS; launch++) {
        bump<<<CELLS / BLOCK, BLOCK>>>(cells);
    }
    require(download(cells, CELLS) == std::vector<unsigned>(CELLS, BUMPS), "bump");
}

static void run_call_and_graph() {
    unsigned *out = upload(std::vector<unsigned>(WALKERS));
    caller<<<WALKERS / BLOCK, BLOCK>>>(out);
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    CUDA(cudaStreamCreate(&stream));
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    in_graph<<<WALKERS / BLOCK, BLOCK, 0, stream>>>(out);
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphInstantiate(&ready, graph, 0));
    CUDA(cudaGraphLaunch(ready, stream));
    require(download(out, WALKERS)[WARP] == WARP * WARP + 7 + 2, "the call and the graph");
    // What the graph did must not be put down to this launch.
    caller<<<WALKERS / BLOCK, BLOCK>>>(out);
    CUDA(cudaDeviceSynchronize());
}

int main() {
    run_walks();
    run_chase();
    run_bumps();
    run_call_and_graph();
}
