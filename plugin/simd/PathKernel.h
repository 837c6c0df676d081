// The SIMD execution policy for cuda/paths/, with one path per lane.
#pragma once

#include "ForceKernels.h"
#include "Noise.h"
#include "paths/GaussianPath.h"

namespace doob::DOOB_ISA {

/** Transfers between SIMD lanes and the first `count` rows of an array. */
struct SimdRows {
    using Real = Floats;
    int count;

    void load(const float* rows, int length, Real* destination) {
        loadLanes(rows, length, count, length, destination);
    }
    void store(const Real* source, int length, size_t pitch, float* rows) {
        storeLanes(source, length, count, pitch, rows);
    }
    void storeScalar(Real value, size_t pitch, float* rows) { store(&value, 1, pitch, rows); }
    void storeIf(Real mask, const Real* source, int length, float* rows) {
        if (!anyGreater(Real(0.5), mask)) return store(source, length, length, rows);
        for (int lane = 0; lane < count; lane++)
            for (int k = 0; k < length && mask.v[lane] > 0; k++)
                rows[size_t(lane) * length + k] = source[k].v[lane];
    }
};

struct SimdPolicy : SimdRows {
    static constexpr bool THREADS_SHARE_PATH = false, OBSERVES = true;

    const Potential<float>& potential;
    const PathCallbacks& callbacks;
    NoiseCounter counter;
    BornState<Real>* born;

    Real isStepMultiple(int step, int interval) const {
        Real result;
        for (int lane = 0; lane < Real::LANE_COUNT; lane++) {
            const uint64_t offset = uint64_t(counter.stepHigh[lane]) << 32 | counter.stepLow[lane];
            result.v[lane] = (offset + step) % interval == 0;
        }
        return result;
    }
    void addAccumulators(const Vec<Real>& sums, double* rows) {
        for (int lane = 0; lane < count; lane++)
            for (int k = 0; k < 3; k++) rows[3 * lane + k] += (&sums.x)[k].v[lane];
    }
    void generateNormals(NoiseKey key, uint64_t step, int size, Real* destination) {
        generateSimdNoise(key, counter.advance(step), size, destination);
    }
    bool isCancelled() { return callbacks.isCancelled(callbacks.context); }

    Real computeForces(Vec<Real>* x, Vec<Real>* f) {
        Real energy = evaluatePotential(potential, x, f, born);
        if (callbacks.addForces) {
            auto asFloats = [](void* vectors) { return static_cast<float*>(vectors); };
            callbacks.addForces(callbacks.context, count, asFloats(x), asFloats(f),
                                asFloats(&energy));
        }
        return energy;
    }
};

inline void runSimdPaths(const Dynamics& dynamics, const PathBuffers& buffers,
                         const PathCallbacks& callbacks, void* memory) {
    ScratchAllocator scratch{static_cast<char*>(memory)};
    SimdPolicy policy{{buffers.count},
                      dynamics.potential,
                      callbacks,
                      {},
                      scratch.allocate<BornState<Floats>>(dynamics.potential.atomCount)};
    for (int lane = 0; lane < Floats::LANE_COUNT; lane++) {
        const int row = lane < buffers.count ? lane : buffers.count - 1;  // as in loadLanes
        const uint64_t offset = buffers.stepOffsets ? buffers.stepOffsets[row] : 0;
        policy.counter.noiseIndex[lane] = buffers.noiseIndices[row];
        policy.counter.stepLow[lane] = uint32_t(offset);
        policy.counter.stepHigh[lane] = uint32_t(offset >> 32);
    }
    if (dynamics.initialStdDevs.size > 0)
        GaussianPath<SimdPolicy>(dynamics, buffers, policy, scratch).run();
    else
        Path<SimdPolicy>(dynamics, buffers, policy, scratch).run();
}

inline void observeSimdConfigurations(const Observables& observables, int atomCount,
                                      const float* positions, int count, float* observations,
                                      void* memory) {
    ScratchAllocator scratch{static_cast<char*>(memory)};
    Vec<Floats>* x = scratch.allocate<Vec<Floats>>(3 * atomCount);
    SimdRows rows{count};
    rows.load(positions, 3 * atomCount, &x->x);
    const Observer<SimdRows> observer{observables, atomCount, x, x + atomCount, x + 2 * atomCount};
    observer.observe(rows, observables.recordedCount + 1, observations);
}

}  // namespace doob::DOOB_ISA
