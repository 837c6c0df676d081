#include "Batch.h"

#include <algorithm>
#include <optional>

namespace doob {

namespace {

/** A lower bound on the cost of one evaluation in a Context. */
constexpr double CONTEXT_MICROSECONDS = 10;
/** The per-atom cost of a PME evaluation, in the SIMD kernels and in a Context. */
constexpr double EWALD_MICROSECONDS = 0.5, PERIODIC_CONTEXT_MICROSECONDS = 3;

void* getThreadScratch(int atomCount) {
    struct alignas(64) CacheLine {
        char bytes[64];
    };
    static thread_local std::vector<CacheLine> memory;
    memory.resize(std::max(memory.size(), getScratchElementCount(atomCount)));
    return memory.data();
}

/** Estimates the cost of one force evaluation of a full SIMD vector of configurations. */
template <class S>
double estimateSimdMicroseconds(const Potential<S>& p) {
    double termCount = p.atomCount + p.instructions.size;
    p.forEachTermTable([&](auto terms) { termCount += terms.size; });
    const double pairCount = 0.5 * p.atomCount * p.atomCount;
    return 0.01 * termCount + pairCount * (0.003 * (p.pairRanges.size > 0) + 0.03 * p.solvent.size);
}

template <class S>
const ForceKernels<S>& getForceKernels() {
    if constexpr (std::is_same_v<S, float>)
        return getKernels().singlePrecision;
    else
        return getKernels().doublePrecision;
}

/** Calls task(first, count, worker) for each group of up to `laneCount` batch entries. */
template <class Task>
void forEachSimdGroup(size_t count, size_t laneCount, double microseconds,
                      ParallelExecutor& executor, Task task) {
    executor.run((count + laneCount - 1) / laneCount, microseconds, [&](size_t group, int worker) {
        task(group * laneCount, int(std::min(laneCount, count - group * laneCount)), worker);
    });
}

/** Per-thread state for the PathCallbacks of one SIMD group of paths. */
struct PathWorker {
    ParallelExecutor& executor;
    ContextPool* pool;
    int index;
    std::optional<EwaldSum> ewald;

    static bool isCancelled(void* self) {
        auto& worker = *static_cast<PathWorker*>(self);
        return worker.executor.isCancelled(worker.index);
    }

    static void addForces(void* self, int count, float* x, float* forces, float* energies) {
        auto& worker = *static_cast<PathWorker*>(self);
        const int stride = getForceKernels<float>().laneCount;
        for (int lane = 0; lane < count && !isCancelled(self); lane++) {
            if (worker.ewald)
                energies[lane] += worker.ewald->addForces(lane, x + lane, stride, forces + lane);
            if (worker.pool)
                energies[lane] +=
                    worker.pool->addForces(worker.index, x + lane, stride, forces + lane, x + lane);
        }
    }
};

}  // namespace

template <class S>
void computeFusedForces(const Potential<S>& potential, const S* positions, size_t count,
                        S* energies, S* forces, ParallelExecutor& executor) {
    const ForceKernels<S>& simd = getForceKernels<S>();
    const size_t coordinateCount = 3 * potential.atomCount;
    forEachSimdGroup(count, simd.laneCount, estimateSimdMicroseconds(potential), executor,
                     [&](size_t first, int laneCount, int) {
                         simd.computeForces(potential, positions + first * coordinateCount,
                                            laneCount, energies + first,
                                            forces + first * coordinateCount,
                                            getThreadScratch(potential.atomCount));
                     });
}

template <class S>
void computeFusedHessianVector(const Potential<S>& potential, const S* positions, const S* vectors,
                               size_t count, S* products, ParallelExecutor& executor) {
    const ForceKernels<S>& simd = getForceKernels<S>();
    const size_t coordinateCount = 3 * potential.atomCount;
    forEachSimdGroup(count, simd.laneCount, 2.5 * estimateSimdMicroseconds(potential), executor,
                     [&](size_t first, int laneCount, int) {
                         simd.computeHessianVector(potential, positions + first * coordinateCount,
                                                   vectors + first * coordinateCount, laneCount,
                                                   products + first * coordinateCount,
                                                   getThreadScratch(potential.atomCount));
                     });
}

template <class S>
void addPooledForces(ContextPool& pool, int atomCount, const S* positions, size_t count,
                     S* energies, S* forces, ParallelExecutor& executor) {
    std::lock_guard<std::mutex> lock(pool.getMutex());
    executor.run(count, CONTEXT_MICROSECONDS * (1 + atomCount / 10), [&](size_t i, int worker) {
        energies[i] +=
            pool.addForces(worker, positions + i * 3 * atomCount, 1, forces + i * 3 * atomCount);
    });
}

template <class S>
void addPeriodicForces(const PeriodicForce& periodic, const S* positions, size_t count, S* energies,
                       S* forces, ParallelExecutor& executor) {
    const size_t atomCount = periodic.ewald.atoms.size;
    std::vector<std::optional<EwaldSum>> sums(executor.getThreadCount());
    executor.run(count, EWALD_MICROSECONDS * atomCount, [&](size_t i, int worker) {
        if (!sums[worker]) sums[worker].emplace(periodic, 0);
        energies[i] += sums[worker]->addForces(0, positions + i * 3 * atomCount, 1,
                                               forces + i * 3 * atomCount);
    });
}

template <class S>
double estimateMicroseconds(const Potential<S>& potential, bool periodic, bool pooled) {
    const double contextAtomMicroseconds = periodic ? PERIODIC_CONTEXT_MICROSECONDS : 1;
    const double atomMicroseconds =
        pooled ? contextAtomMicroseconds : periodic * EWALD_MICROSECONDS;
    return estimateSimdMicroseconds(potential) / 4 + pooled * CONTEXT_MICROSECONDS +
           atomMicroseconds * potential.atomCount;
}

void observeConfigurations(const Observables& observables, int atomCount, const float* positions,
                           size_t count, float* observations) {
    const size_t laneCount = getForceKernels<float>().laneCount;
    void* scratch = getThreadScratch(atomCount);
    for (size_t first = 0; first < count; first += laneCount)
        getKernels().observe(observables, atomCount, positions + first * 3 * atomCount,
                             int(std::min(laneCount, count - first)),
                             observations + first * (observables.recordedCount + 1), scratch);
}

void runPaths(const Dynamics& dynamics, const PeriodicForce* periodic, ContextPool* pool,
              const PathBuffers& buffers, ParallelExecutor& executor) {
    const int atomCount = dynamics.potential.atomCount;
    int laneCount = getForceKernels<float>().laneCount;
    double stepMicroseconds = estimateSimdMicroseconds(dynamics.potential);
    std::unique_lock<std::mutex> lock;
    if (pool) lock = std::unique_lock<std::mutex>(pool->getMutex());
    if (pool || periodic) {
        // The pool and PME evaluate lanes serially, so partially filled SIMD vectors on all threads
        // are faster than full vectors on fewer threads.
        const int pathsPerThread = std::max(
            1, (buffers.count + executor.getThreadCount() - 1) / executor.getThreadCount());
        const int groupsPerThread = (pathsPerThread + laneCount - 1) / laneCount;
        laneCount = (pathsPerThread + groupsPerThread - 1) / groupsPerThread;
        stepMicroseconds += laneCount * (CONTEXT_MICROSECONDS + EWALD_MICROSECONDS * atomCount);
    }
    forEachSimdGroup(buffers.count, laneCount, stepMicroseconds * (dynamics.stepCount + 1),
                     executor, [&](size_t first, int count, int index) {
                         PathWorker worker{executor, pool, index, {}};
                         if (periodic) worker.ewald.emplace(*periodic, count);
                         getKernels().runPaths(dynamics, buffers.slice(first, count, dynamics),
                                               {&worker, PathWorker::isCancelled,
                                                pool || periodic ? PathWorker::addForces : nullptr},
                                               getThreadScratch(atomCount));
                     });
}

#define DOOB_INSTANTIATE(S)                                                                      \
    template void computeFusedForces(const Potential<S>&, const S*, size_t, S*, S*,              \
                                     ParallelExecutor&);                                         \
    template void computeFusedHessianVector(const Potential<S>&, const S*, const S*, size_t, S*, \
                                            ParallelExecutor&);                                  \
    template void addPeriodicForces(const PeriodicForce&, const S*, size_t, S*, S*,              \
                                    ParallelExecutor&);                                          \
    template double estimateMicroseconds(const Potential<S>&, bool, bool);                       \
    template void addPooledForces(ContextPool&, int, const S*, size_t, S*, S*, ParallelExecutor&);
DOOB_INSTANTIATE(float)
DOOB_INSTANTIATE(double)

}  // namespace doob
