// The RMSD from a reference structure, after optimal superposition and exchange of equivalent
// atoms.
#pragma once

#include "../Step.h"
#include "Observables.h"

namespace doob {

/** Returns a positive multiple of (cos, sin, 0) of the torsion i-j-k-l, with the IUPAC sign. */
template <class T>
DOOB_INLINE Vec<T> computeTorsionDirection(const Vec<T>* x, int i, int j, int k, int l) {
    const Vec<T> first = x[j] - x[i], axis = x[k] - x[j], normal = cross(axis, x[l] - x[k]);
    const T axisSquared = dot(axis, axis);
    return {dot(cross(first, axis), normal), axisSquared * rsqrt(axisSquared) * dot(first, normal),
            T(0.0)};
}

template <class T>
DOOB_INLINE T computeMismatch(const MismatchTerm& term, const Vec<T>* x) {
    if (term.chiralityPenalty != 0) {
        const Vec<T> origin = x[term.i];
        const T volume = dot(x[term.j] - origin, cross(x[term.k] - origin, x[term.l] - origin));
        const T penalty(term.chiralityPenalty);
        return select(volume * penalty < T(0.0), clampMin(penalty, -penalty), T(0.0));
    }
    const Vec<T> direction = computeTorsionDirection(x, term.i, term.j, term.k, term.l);
    return -(direction.x * term.cosine + direction.y * term.sine) *
           rsqrt(dot(direction, direction) + 1e-30);
}

/** Applies the permutation of `group` with the least mismatch to x. `buffer` is scratch. */
template <class T>
DOOB_INLINE void permuteToReference(const Observables& tables, const SymmetryGroup& group,
                                    Vec<T>* x, Vec<T>* buffer) {
    const int* atoms = &tables.permutedAtoms[group.firstAtom];
    T minMismatch(1e30);
    DOOB_PARALLEL_FOR (k, group.atomCount) buffer[k] = x[atoms[k]];
    for (int row = 0; row < group.permutationCount; row++) {
        T mismatch(0.0);
        for (const auto& term :
             tables.mismatchTerms.subspan(group.firstTerm + row * group.termCount, group.termCount))
            mismatch += computeMismatch(term, x);
        const auto isBest = mismatch < minMismatch;
        minMismatch = select(isBest, mismatch, minMismatch);
        DOOB_PARALLEL_FOR (k, group.atomCount)
            buffer[k] = selectVector(isBest, x[atoms[row * group.atomCount + k]], buffer[k]);
    }
    DOOB_SYNC
    DOOB_PARALLEL_FOR (k, group.atomCount) x[atoms[k]] = buffer[k];
    DOOB_SYNC
}

template <class T>
DOOB_INLINE T computeRmsd(const Observables& tables, const RmsdDefinition& definition,
                          const Vec<T>* x) {
    using StepFunctions = Step<T, float>;
    const auto atoms = tables.referenceAtoms.subspan(definition.firstAtom, definition.atomCount);
    Vec<T> centroid = Vec<T>::zero();
    if (definition.isSuperposed) {
        DOOB_PARALLEL_FOR (k, atoms.size) centroid += x[atoms[k].atom] * (1.0f / atoms.size);
        StepFunctions::sumOverThreads(&centroid, 1, nullptr);
    }
    typename StepFunctions::Matrix rotation{{1.0, 0.0, 0.0}, {0.0, 1.0, 0.0}, {0.0, 0.0, 1.0}};
    if (definition.isSuperposed) {
        typename StepFunctions::Matrix covariance{};
        DOOB_PARALLEL_FOR (k, atoms.size) {
            const Vec<T> a = x[atoms[k].atom] - centroid, b = Vec<T>::from(&atoms[k].x);
            covariance.x += b * a.x, covariance.y += b * a.y, covariance.z += b * a.z;
        }
        StepFunctions::sumOverThreads(&covariance.x, 3, nullptr);
        rotation = StepFunctions::computeOptimalRotation(covariance);
    }
    Vec<T> sums = Vec<T>::zero();
    DOOB_PARALLEL_FOR (k, atoms.size) {
        const Vec<T> a = x[atoms[k].atom] - centroid;
        const Vec<T> rotated = StepFunctions::applyRotation(rotation, a);
        Vec<T> difference = rotated - Vec<T>::from(&atoms[k].x);
        if (definition.axisCount < 3) difference.z = 0.0;
        if (definition.axisCount < 2) difference.y = 0.0;
        sums.x += dot(difference, difference);
        // For collinear atoms the rotation is degenerate, and shortens `a` by this much.
        sums.y += dot(a - rotated, a + rotated);
    }
    StepFunctions::sumOverThreads(&sums, 1, nullptr);
    return sqrt(clampMin(sums.x + sums.y, T(0.0)) * (1.0f / atoms.size));
}

}  // namespace doob
