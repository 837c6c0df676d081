// Distance constraints by SHAKE and RATTLE. A converged SIMD lane is not updated while other lanes
// iterate, so a path does not depend on the other paths in its SIMD vector.
#pragma once

#include "Vec.h"

namespace doob {

/**
 * `weightI` and `weightJ` are the fractions of a correction applied to
 * atoms i and j, proportional to their inverse masses.
 */
template <class S>
struct Constraint {
    int i, j;
    S lengthSquared, weightI, weightJ;
};

constexpr int MAX_CONSTRAINT_ITERATIONS = 500;
/** Tolerance on the relative error of a length, as in OpenMM. */
constexpr double CONSTRAINT_TOLERANCE = 1e-5;

/** Removes the relative velocity along each constraint from v. */
template <class T, class S>
DOOB_INLINE void constrainVelocities(Span<Constraint<S>> constraints, const Vec<T>* x, S stepSize,
                                     Vec<T>* v) {
    const T zero(0.0), threshold(CONSTRAINT_TOLERANCE / stepSize);
    for (int iteration = 0; iteration < MAX_CONSTRAINT_ITERATIONS; iteration++) {
        T correctionSquaredSum = zero;
        for (const auto& c : constraints) {
            Vec<T> bond = x[c.j] - x[c.i];
            T rate = dot(bond, v[c.j] - v[c.i]) * (1 / c.lengthSquared);
            rate = select(threshold * threshold < rate * rate, rate, zero);
            v[c.i] += bond * (rate * c.weightI);
            v[c.j] -= bond * (rate * c.weightJ);
            correctionSquaredSum += rate * rate;
        }
        if (!anyGreater(correctionSquaredSum, zero)) return;
    }
}

/** Corrects `displacements` to satisfy the constraints. A lane that fails to converge gets NaN. */
template <class T, class S>
DOOB_INLINE void constrainDisplacements(Span<Constraint<S>> constraints, const Vec<T>* x,
                                        Vec<T>* displacements) {
    const T zero(0.0);
    T correctionSquaredSum = zero;
    for (int iteration = 0; iteration < MAX_CONSTRAINT_ITERATIONS; iteration++) {
        correctionSquaredSum = zero;
        for (const auto& c : constraints) {
            Vec<T> oldBond = x[c.j] - x[c.i],
                   newBond = oldBond + (displacements[c.j] - displacements[c.i]);
            T residual = (dot(newBond, newBond) - c.lengthSquared) * 0.5;
            T threshold(CONSTRAINT_TOLERANCE * c.lengthSquared);
            T multiplier = select(threshold * threshold < residual * residual,
                                  residual / dot(oldBond, newBond), zero);
            displacements[c.i] += oldBond * (multiplier * c.weightI);
            displacements[c.j] -= oldBond * (multiplier * c.weightJ);
            correctionSquaredSum += multiplier * multiplier;
        }
        if (!anyGreater(correctionSquaredSum, zero)) return;
    }
    T& failureMarker = displacements[constraints[0].i].x;
    failureMarker = select(zero < correctionSquaredSum, zero / zero, failureMarker);
}

}  // namespace doob
