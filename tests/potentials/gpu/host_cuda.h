// A minimal CUDA emulation that runs the batched kernels on the host. Each thread of a block is a
// coroutine that runs until its next barrier. Scheduling in both orders exposes missing barriers.
#include <math.h>
#include <ucontext.h>

#include <cstdint>
#include <cstdlib>
#include <vector>

#define __global__
#define __shared__ thread_local  // static storage, which may also be declared extern
#define __launch_bounds__(threads, blockCount)
#define __align__(bytes) __attribute__((aligned(bytes)))

static struct {
    unsigned x;
} threadIdx, blockIdx, gridDim;

namespace doob {
alignas(64) thread_local char sharedScratch[1 << 18];
}

namespace host {

struct Thread {
    ucontext_t context;
    std::vector<char> stack = std::vector<char>(1 << 18);
    bool finished;
};

static std::vector<Thread> threads;
static ucontext_t scheduler;
static const uint64_t* arguments;
static void (*entry)(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                     uint64_t);

static void runThread() {
    const uint64_t* a = arguments;
    entry(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
    threads[threadIdx.x].finished = true;
}

}  // namespace host

static void __syncthreads() { swapcontext(&host::threads[threadIdx.x].context, &host::scheduler); }

/** All-gathers `value` over the block. Double buffering avoids a second barrier. */
template <class T>
static const T* exchangeValues(T value) {
    static T buffers[2][1024];
    static bool bufferIndices[1024];
    T* buffer = buffers[bufferIndices[threadIdx.x] ^= 1];
    buffer[threadIdx.x] = value;
    __syncthreads();
    return buffer;
}

template <class T>
static T __shfl_xor_sync(unsigned, T value, int offset) {
    return exchangeValues(value)[threadIdx.x ^ offset];
}

static int __syncthreads_or(int flag) {
    const int* flags = exchangeValues(flag);
    for (size_t i = 0; i < host::threads.size(); i++)
        if (flags[i]) return 1;
    return 0;
}

#define __expf expf
#define __logf logf
static float __fdividef(float a, float b) { return a / b; }
static float rsqrt(float a) { return 1 / sqrtf(a); }
static double rsqrt(double a) { return 1 / sqrt(a); }

/** Returns 1 if some threads of a block exited while others waited at a barrier, otherwise 0. */
extern "C" int launch(decltype(host::entry) kernel, int blockCount, int threadCount,
                      const uint64_t* arguments, int reverseOrder) {
    host::entry = kernel, host::arguments = arguments, gridDim.x = blockCount;
    host::threads.resize(threadCount);
    for (blockIdx.x = 0; int(blockIdx.x) < blockCount; blockIdx.x++) {
        for (host::Thread& thread : host::threads) {
            getcontext(&thread.context);
            thread.context.uc_stack = {thread.stack.data(), 0, thread.stack.size()};
            thread.context.uc_link = &host::scheduler;
            thread.finished = false;
            makecontext(&thread.context, host::runThread, 0);
        }
        for (int finishedCount = 0; finishedCount < threadCount;) {
            for (int index = 0; index < threadCount; index++) {
                threadIdx.x = reverseOrder ? threadCount - 1 - index : index;
                swapcontext(&host::scheduler, &host::threads[threadIdx.x].context);
                finishedCount += host::threads[threadIdx.x].finished;
            }
            if (finishedCount % threadCount != 0) return 1;
        }
    }
    return 0;
}
