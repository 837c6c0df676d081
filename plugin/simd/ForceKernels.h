// Forces and Hessian-vector products, with one configuration per SIMD lane.
#pragma once

#include "Dual.h"
#include "Kernels.h"
#include "NonbondedPairs.h"
#include "SimdExpressionMath.h"
#include "Transpose.h"

namespace doob::DOOB_ISA {

/** Below this atom count, pairs take too little time to benefit from vectorizing over atoms. */
constexpr int MIN_ATOMS_FOR_ATOM_VECTORIZATION = 64;

/** Not inlined, so that the terms are instantiated once per number type. */
template <class T, class S>
__attribute__((noinline, flatten)) T evaluatePotential(const Potential<S>& potential,
                                                       const Vec<T>* x, Vec<T>* f,
                                                       BornState<T>* born) {
    return computeEnergyAndForces(potential, x, f, born);
}

template <class S>
void computeSimdForces(const Potential<S>& potential, const S* positions, int count, S* energies,
                       S* forces, void* memory) {
    using Simd = SimdVector<S>;
    const int atomCount = potential.atomCount, coordinateCount = 3 * atomCount;
    ScratchAllocator scratch{static_cast<char*>(memory)};
    Vec<Simd>* x = scratch.allocate<Vec<Simd>>(atomCount);
    Vec<Simd>* f = scratch.allocate<Vec<Simd>>(atomCount);
    loadLanes(positions, coordinateCount, count, coordinateCount, &x->x);
    const bool vectorizesAtoms =
        atomCount >= MIN_ATOMS_FOR_ATOM_VECTORIZATION && 2 * count <= Simd::LANE_COUNT;
    Potential<S> lanePotential = potential;
    if (vectorizesAtoms) lanePotential.pairRanges = {};
    Simd energy =
        evaluatePotential(lanePotential, x, f, scratch.allocate<BornState<Simd>>(atomCount));
    storeLanes(&energy, 1, count, 1, energies);
    storeLanes(&f->x, coordinateCount, count, coordinateCount, forces);
    for (int n = 0; vectorizesAtoms && n < count; n++)
        energies[n] += addPairRangeForcesByAtom(potential, positions + n * coordinateCount,
                                                forces + n * coordinateCount, scratch);
}

template <class S>
void computeSimdHessianVector(const Potential<S>& potential, const S* positions, const S* vectors,
                              int count, S* products, void* memory) {
    using Simd = SimdVector<S>;
    using D = Dual<Simd>;
    const int atomCount = potential.atomCount, coordinateCount = 3 * atomCount;
    ScratchAllocator scratch{static_cast<char*>(memory)};
    D *x = scratch.allocate<D>(coordinateCount), *f = scratch.allocate<D>(coordinateCount);
    Simd* buffer = scratch.allocate<Simd>(coordinateCount);
    loadLanes(positions, coordinateCount, count, coordinateCount, buffer);
    for (int k = 0; k < coordinateCount; k++) x[k].value = buffer[k];
    loadLanes(vectors, coordinateCount, count, coordinateCount, buffer);
    for (int k = 0; k < coordinateCount; k++) x[k].derivative = buffer[k];
    evaluatePotential(potential, reinterpret_cast<Vec<D>*>(x), reinterpret_cast<Vec<D>*>(f),
                      scratch.allocate<BornState<D>>(atomCount));
    for (int k = 0; k < coordinateCount; k++) buffer[k] = -f[k].derivative;
    storeLanes(buffer, coordinateCount, count, coordinateCount, products);
}

}  // namespace doob::DOOB_ISA
