// Nonbonded pairs of one configuration, with one atom per SIMD lane. Used for batches too small to
// fill the lanes with configurations.
#pragma once

#include "Kernels.h"
#include "SimdVector.h"

namespace doob::DOOB_ISA {

/** Adds the pair forces and returns their energy. Requires p.atomCount ≥ LANE_COUNT. */
template <class S>
S addPairRangeForcesByAtom(const Potential<S>& p, const S* positions, S* forces,
                           ScratchAllocator scratch) {
    using Simd = SimdVector<S>;
    constexpr auto load = Simd::load;
    S *x[3], *f[3];
    for (int axis = 0; axis < 3; axis++) {
        x[axis] = scratch.allocate<S>(p.atomCount), f[axis] = scratch.allocate<S>(p.atomCount);
        for (int i = 0; i < p.atomCount; i++) x[axis][i] = positions[3 * i + axis], f[axis][i] = 0;
    }
    Simd laneIndices, total(0.0);
    for (int lane = 0; lane < Simd::LANE_COUNT; lane++) laneIndices.v[lane] = lane;
    for (const PairRange& range : p.pairRanges) {
        const PairParameters<S> parameters = p.getPairParameters(range.i);
        const Vec<Simd> xi = Vec<Simd>::from(positions + 3 * range.i);
        Vec<Simd> fi = Vec<Simd>::zero();
        Simd energy(0.0);
        auto addCluster = [&](int j, auto applyMask) {
            const Vec<Simd> d = Vec<Simd>{load(x[0] + j), load(x[1] + j), load(x[2] + j)} - xi;
            const PairInteraction<Simd> pair = computePairInteraction(
                d, load(parameters.charges + j) * parameters.charge,
                load(parameters.repulsions + j), load(parameters.attractions + j));
            const Vec<Simd> force = d * applyMask(pair.forceOverDistance);
            energy += applyMask(pair.energy);
            fi -= force;
            for (int axis = 0; axis < 3; axis++)
                (load(f[axis] + j) + (&force.x)[axis]).store(f[axis] + j);
        };
        int j = range.begin;
        for (; j + Simd::LANE_COUNT <= range.end; j += Simd::LANE_COUNT)
            addCluster(j, [](Simd value) { return value; });
        if (j < range.end) {
            const int first =
                j + Simd::LANE_COUNT <= p.atomCount ? j : p.atomCount - Simd::LANE_COUNT;
            const auto isInRange =
                (Simd(j - first - 1) < laneIndices) & (laneIndices < Simd(range.end - first));
            addCluster(first, [&](Simd value) { return select(isInRange, value, Simd(0.0)); });
        }
        total += energy;
        for (int axis = 0; axis < 3; axis++) forces[3 * range.i + axis] += (&fi.x)[axis].sum();
    }
    for (int i = 0; i < 3 * p.atomCount; i++) forces[i] += f[i % 3][i / 3];
    return total.sum();
}

}  // namespace doob::DOOB_ISA
