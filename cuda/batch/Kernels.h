// The batched kernels, for NVRTC. Python compiles one at a time, as `kernel`, with these macros:
//
//   FORCES_BY_THREAD, FORCES_BY_BLOCK or PATHS   selects the kernel
//   PRECISION, ATOM_COUNT, TERM_MASK             the number type, and the System's size and terms
//   HESSIAN, GAUSSIAN                            0 or 1: Hessian-vector products; Gaussian paths
//   OBSERVABLES                                  0 or 1: collective variables and stop conditions
//   THREAD_COUNT, THREADS_PER_ATOM               the shape of a block
//   RESIDENT_BLOCK_COUNT                         per multiprocessor; it limits register use
//   SHARED_SEGMENT_COUNT, ATOM_SCRATCH_BYTES     see BlockScratch
//
// The kernels use grid-stride loops, so scratch memory does not grow with the batch size.
#include "Block.h"  // first, since it defines the loop macros of the other headers
// clang-format off
#include "../Dual.h"
#include "../paths/GaussianPath.h"
#include "BlockForces.h"
// clang-format on

namespace doob {

using S = PRECISION;
using Number = DeviceScalar<S>;

#if HESSIAN
using T = Dual<Number>;
DOOB_INLINE T readInput(const S* x, const S* v, size_t k) {
    return {Number::fromValue(x[k]), Number::fromValue(v[k])};
}
DOOB_INLINE S getOutput(const T& force) { return -force.derivative.v; }
#else
using T = Number;
DOOB_INLINE T readInput(const S* x, const S*, size_t k) { return Number::fromValue(x[k]); }
DOOB_INLINE S getOutput(const T& force) { return force.v; }
#endif

extern __shared__ __align__(64) char sharedScratch[];

/**
 * A block's scratch has two segments: per-atom arrays, and then the bonded terms' force slots. The
 * first SHARED_SEGMENT_COUNT of them are in shared memory, and the rest in the block's part of
 * `global`.
 */
struct BlockScratch {
    ScratchAllocator atoms, slots;

    DOOB_INLINE BlockScratch(char* global, size_t blockBytes) {
        global += blockIdx.x * blockBytes;
        atoms = {SHARED_SEGMENT_COUNT > 0 ? sharedScratch : global};
        slots = {SHARED_SEGMENT_COUNT == 1 ? global : atoms.next + ATOM_SCRATCH_BYTES};
    }
};

/** The layout is read in every iteration, so each block caches it in shared memory. */
template <class Layout>
DOOB_INLINE const Layout& copyToSharedMemory(const Layout* layout) {
    __shared__ long long words[sizeof(Layout) / 8];
    DOOB_PARALLEL_FOR (i, int(sizeof(Layout) / 8))
        words[i] = reinterpret_cast<const long long*>(layout)[i];
    DOOB_SYNC
    return *reinterpret_cast<const Layout*>(words);
}

#define DOOB_KERNEL \
    extern "C" __global__ void __launch_bounds__(THREAD_COUNT, RESIDENT_BLOCK_COUNT) kernel
#define FORCE_ARGUMENTS                                                                       \
    const ForcesLayout<S>*__restrict__ layout, size_t count, const S *__restrict__ positions, \
        const S *__restrict__ vectors, S *__restrict__ energies, S *__restrict__ outputs,     \
        char *memory, size_t blockBytes

#ifdef FORCES_BY_THREAD
/** One thread per configuration: the least arithmetic, for large batches of small molecules. */
DOOB_KERNEL(FORCE_ARGUMENTS) {
    const Potential<S>& potential = copyToSharedMemory(layout).potential;
    Vec<T> x[ATOM_COUNT], f[ATOM_COUNT];
    BornState<T> born[ATOM_COUNT];
    for (size_t n = size_t(blockIdx.x) * THREAD_COUNT + threadIdx.x; n < count;
         n += gridDim.x * THREAD_COUNT) {
        for (int i = 0; i < ATOM_COUNT; i++) {
            const size_t k = 3 * (n * ATOM_COUNT + i);
            x[i] = {readInput(positions, vectors, k), readInput(positions, vectors, k + 1),
                    readInput(positions, vectors, k + 2)};
        }
        const T energy = computeEnergyAndForces(potential, x, f, born);
        if (!HESSIAN) energies[n] = getOutput(energy);
        for (int i = 0; i < ATOM_COUNT; i++) {
            S* output = outputs + 3 * (n * ATOM_COUNT + i);
            output[0] = getOutput(f[i].x);
            output[1] = getOutput(f[i].y);
            output[2] = getOutput(f[i].z);
        }
    }
}
#endif

#ifdef FORCES_BY_BLOCK
DOOB_KERNEL(FORCE_ARGUMENTS) {
    const ForcesLayout<S>& sharedLayout = copyToSharedMemory(layout);
    BlockScratch scratch(memory, blockBytes);
    Vec<T>* x = scratch.atoms.allocate<Vec<T>>(ATOM_COUNT);
    Vec<T>* f = scratch.atoms.allocate<Vec<T>>(ATOM_COUNT);
    const BlockForces<T, S> forces(sharedLayout.potential, sharedLayout.gatherTables, scratch.atoms,
                                   scratch.slots);
    for (size_t n = blockIdx.x; n < count; n += gridDim.x) {
        DOOB_PARALLEL_FOR (k, 3 * ATOM_COUNT)
            (&x->x)[k] = readInput(positions, vectors, 3 * ATOM_COUNT * n + k);
        DOOB_SYNC
        Number energy = Number::fromValue(getOutput(forces(x, f)));
        DOOB_PARALLEL_FOR (k, 3 * ATOM_COUNT)
            outputs[3 * ATOM_COUNT * n + k] = getOutput((&f->x)[k]);
        if (HESSIAN) continue;
        sumOverBlock(&energy, 1);
        if (threadIdx.x == 0) energies[n] = energy.v;
    }
}
#endif

#ifdef PATHS
struct BlockPolicy {
    using Real = Number;
    static constexpr bool THREADS_SHARE_PATH = true, OBSERVES = OBSERVABLES;

    const BlockForces<Real, float>& blockForces;
    const volatile int* cancelFlag;
    unsigned noiseIndex;
    unsigned long long stepOffset;

    DOOB_INLINE void load(const float* row, int length, Real* destination) {
        DOOB_PARALLEL_FOR (k, length) destination[k].v = row[k];
        DOOB_SYNC
    }
    DOOB_INLINE void store(const Real* source, int length, size_t, float* row) {
        DOOB_PARALLEL_FOR (k, length) row[k] = source[k].v;
        DOOB_SYNC
    }
    DOOB_INLINE void storeScalar(Real value, size_t, float* row) {
        if (threadIdx.x == 0) *row = value.v;
    }
    DOOB_INLINE void storeIf(Real mask, const Real* source, int length, float* row) {
        if (mask.v > 0) store(source, length, 0, row);
    }
    DOOB_INLINE Real isStepMultiple(int step, int interval) {
        return (stepOffset + step) % interval == 0;
    }
    DOOB_INLINE void addAccumulators(const Vec<Real>& sums, double* row) {
        if (threadIdx.x == 0) row[0] += sums.x.v, row[1] += sums.y.v, row[2] += sums.z.v;
    }
    DOOB_INLINE bool isCancelled() { return __syncthreads_or(threadIdx.x == 0 && *cancelFlag); }

    DOOB_INLINE void generateNormals(NoiseKey key, unsigned long long step, int count,
                                     Real* destination) {
        step += stepOffset;
        DOOB_PARALLEL_FOR (block, (count + 3) / 4) {
            unsigned words[4] = {unsigned(block), noiseIndex, unsigned(step), unsigned(step >> 32)};
            Random<unsigned>::applyThreefry(words, key.seed, key.seed >> 32, key.stream);
            applyBoxMuller(words[0], words[1], &destination[4 * block].v);
            applyBoxMuller(words[2], words[3], &destination[4 * block + 2].v);
        }
        DOOB_SYNC
    }

    DOOB_INLINE Real computeForces(const Vec<Real>* x, Vec<Real>* f) {
        Real energy = blockForces(x, f);
        sumOverBlock(&energy, 1);
        return energy;
    }

#include "../step/Normals.h"
};

/** A nonzero `cancelFlag` cancels the kernel. */
DOOB_KERNEL(const PathsLayout* __restrict__ layout, const volatile int* cancelFlag, char* memory,
            size_t blockBytes) {
    const PathsLayout& sharedLayout = copyToSharedMemory(layout);
    BlockScratch scratch(memory, blockBytes);
    const BlockForces<Number, float> forces(
        sharedLayout.dynamics.potential, sharedLayout.gatherTables, scratch.atoms, scratch.slots);
    for (int n = blockIdx.x; n < sharedLayout.buffers.count; n += gridDim.x) {
        const PathBuffers buffers = sharedLayout.buffers.slice(n, 1, sharedLayout.dynamics);
        BlockPolicy policy{forces, cancelFlag, *buffers.noiseIndices,
                           buffers.stepOffsets ? *buffers.stepOffsets : 0};
        if (policy.isCancelled()) return;
#if GAUSSIAN
        GaussianPath<BlockPolicy>(sharedLayout.dynamics, buffers, policy, scratch.atoms).run();
#else
        Path<BlockPolicy>(sharedLayout.dynamics, buffers, policy, scratch.atoms).run();
#endif
    }
}
#endif

}  // namespace doob
