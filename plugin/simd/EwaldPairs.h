// The direct-space part of an Ewald sum, for one configuration, with one atom per SIMD lane.
#pragma once

#include "EwaldTables.h"
#include "SimdVector.h"

namespace doob::DOOB_ISA {

/** Approximates erf(α r) / r within the cutoff, as an energy and a force over distance. */
template <class T>
struct ScreeningPolynomial {
    DOOB_INLINE explicit ScreeningPolynomial(const EwaldTables& ewald)
        : coefficients(ewald.screeningCoefficients.data),
          scale(2 / (ewald.settings[0].cutoff * ewald.settings[0].cutoff)) {}

    DOOB_INLINE PairInteraction<T> evaluate(T r2) const {
        const T u = r2 * scale - 1.0f;
        T derivative = T(coefficients[0]), value = derivative * u + coefficients[1];
        DOOB_UNROLL
        for (int k = 2; k < SCREENING_COEFFICIENT_COUNT; k++)
            derivative = derivative * u + value, value = value * u + coefficients[k];
        return {value, derivative * (-2 * scale)};
    }

    const float* coefficients;
    float scale;
};

template <bool HAS_LENNARD_JONES, bool SWITCHED>
DOOB_INLINE float addAtomPairForces(const EwaldTables& ewald, const SortedAtoms atoms, int i) {
    using Simd = SimdVector<float>;
    const float cutoff = ewald.settings[0].cutoff,
                switchingDistance = ewald.settings[0].switchingDistance;
    const ScreeningPolynomial<Simd> screening(ewald);
    const Vec<Simd> xi{Simd(atoms.x[0][i]), Simd(atoms.x[1][i]), Simd(atoms.x[2][i])};
    const Simd charge(atoms.charges[i]), halfSigma(atoms.halfSigmas[i]), zero(0.0);
    const Simd twoRootEpsilon(atoms.twoRootEpsilons[i]), cutoff2(cutoff * cutoff);
    Simd::Mask laneBits;
    for (int lane = 0; lane < Simd::LANE_COUNT; lane++) laneBits[lane] = 1 << lane;
    Vec<Simd> fi = Vec<Simd>::zero();
    Simd total(0.0);
    for (int n = i ? atoms.entryEnds[i - 1] : 0, end = atoms.entryEnds[i]; n < end; n++) {
        const NeighborEntry entry = atoms.entries[n];
        const int j = entry.first;
        const Vec<Simd> xj{Simd::load(atoms.x[0] + j), Simd::load(atoms.x[1] + j),
                           Simd::load(atoms.x[2] + j)};
        const Vec<Simd> d = xj - (xi - Vec<Simd>::from(&atoms.shifts[entry.shift].x));
        const Simd r2 = dot(d, d), inverse = rsqrt(r2), inverse2 = inverse * inverse;
        const auto isInteracting = (r2 < cutoff2) & ((laneBits & int(entry.mask)) == laneBits);
        const PairInteraction<Simd> screened = screening.evaluate(r2);
        const Simd charges = charge * Simd::load(atoms.charges + j);
        Simd energy = charges * (inverse - screened.energy);
        Simd forceOverDistance = charges * (inverse * inverse2 - screened.forceOverDistance);
        if constexpr (HAS_LENNARD_JONES) {
            const Simd sigma = halfSigma + Simd::load(atoms.halfSigmas + j),
                       s2 = sigma * sigma * inverse2;
            const Simd s6 = s2 * s2 * s2,
                       scaledEpsilon = twoRootEpsilon * Simd::load(atoms.twoRootEpsilons + j) * s6;
            Simd ljEnergy = scaledEpsilon * (s6 - 1.0),
                 ljForce = scaledEpsilon * (s6 * 12.0 - 6.0) * inverse2;
            if constexpr (SWITCHED) {
                const float inverseWidth = 1 / (cutoff - switchingDistance);
                const Simd t = clampMin((r2 * inverse - switchingDistance) * inverseWidth, zero),
                           switchSlopeRoot = t - t * t;
                const Simd switchValue = 1.0 - t * t * t * ((t * 6.0 - 15.0) * t + 10.0);
                ljForce = ljForce * switchValue + ljEnergy * switchSlopeRoot * switchSlopeRoot *
                                                      inverse * (30 * inverseWidth);
                ljEnergy = ljEnergy * switchValue;
            }
            energy += ljEnergy, forceOverDistance += ljForce;
        }
        total += select(isInteracting, energy, zero);
        const Vec<Simd> force = d * select(isInteracting, forceOverDistance, zero);
        fi -= force;
        DOOB_UNROLL
        for (int axis = 0; axis < 3; axis++)
            (Simd::load(atoms.f[axis] + j) + (&force.x)[axis]).store(atoms.f[axis] + j);
    }
    for (int axis = 0; axis < 3; axis++) atoms.f[axis][i] += (&fi.x)[axis].sum();
    return total.sum();
}

/** Adds the forces of the pairs within the cutoff to the sorted atoms, and returns their energy. */
inline double addEwaldPairs(const EwaldTables& ewald, const SortedAtoms& atoms) {
    const bool switched = ewald.settings[0].switchingDistance < ewald.settings[0].cutoff;
    double energy = 0;
    for (int i = 0; i < atoms.count; i++)
        energy += atoms.twoRootEpsilons[i] == 0 ? addAtomPairForces<false, false>(ewald, atoms, i)
                  : switched                    ? addAtomPairForces<true, true>(ewald, atoms, i)
                                                : addAtomPairForces<true, false>(ewald, atoms, i);
    return energy;
}

/** Adds the forces of the exceptions minus their reciprocal-space part, and returns the energy. */
inline double addEwaldExceptions(const EwaldTables& ewald, const Vec<float>* x, Vec<float>* f) {
    using Simd = SimdVector<float>;
    const EwaldSettings& settings = ewald.settings[0];
    const ScreeningPolynomial<Simd> screening(ewald);
    double total = 0;
    for (int first = 0; first < ewald.exceptions.size; first += Simd::LANE_COUNT) {
        const int remaining = ewald.exceptions.size - first,
                  count = remaining < Simd::LANE_COUNT ? remaining : Simd::LANE_COUNT;
        Vec<Simd> d{Simd(0.1), Simd(0.0), Simd(0.0)};
        Simd charges(0.0), coulomb(0.0), repulsion(0.0), attraction(0.0);
        for (int lane = 0; lane < count; lane++) {
            const NonbondedException<float>& row = ewald.exceptions[first + lane];
            const Vec<float> displacement = x[row.j] - x[row.i];
            d.x.v[lane] = displacement.x, d.y.v[lane] = displacement.y,
            d.z.v[lane] = displacement.z;
            charges.v[lane] = ewald.atoms[row.i].charge * ewald.atoms[row.j].charge;
            coulomb.v[lane] = row.coulomb;
            repulsion.v[lane] = row.repulsion, attraction.v[lane] = row.attraction;
        }
        const Simd r2 = dot(d, d);
        PairInteraction<Simd> screened = screening.evaluate(r2);
        for (int lane = 0; lane < count; lane++) {
            if (r2.v[lane] < settings.cutoff * settings.cutoff) continue;
            const double r = __builtin_sqrt(r2.v[lane]), a = settings.alpha * r;
            const double value = __builtin_erf(a) / r,
                         gaussianScale = 1.1283791670955126 * settings.alpha;
            screened.energy.v[lane] = value;
            screened.forceOverDistance.v[lane] =
                (value - gaussianScale * __builtin_exp(-a * a)) / (r * r);
        }
        // A pure exclusion may have distance 0, where 0 / r is NaN. Any other distance gives 0.
        const Simd::Mask isExclusion = (coulomb.v == 0) & (repulsion.v == 0) & (attraction.v == 0);
        const Vec<Simd> separation{select(isExclusion, Simd(1.0), d.x), d.y, d.z};
        const PairInteraction<Simd> direct =
            computePairInteraction(separation, coulomb, repulsion, attraction);
        const Vec<Simd> force =
            d * (direct.forceOverDistance - charges * screened.forceOverDistance);
        total += (direct.energy - charges * screened.energy).sum();
        for (int lane = 0; lane < count; lane++) {
            const Vec<float> laneForce{force.x.v[lane], force.y.v[lane], force.z.v[lane]};
            f[ewald.exceptions[first + lane].j] += laneForce;
            f[ewald.exceptions[first + lane].i] -= laneForce;
        }
    }
    return total;
}

/**
 * Copies to `kept` the candidates with an atom within the list cutoff of sorted atom i, and returns
 * their count.
 */
inline int pruneNeighborEntries(const float* const* x, int i, const Vec<float>* shifts,
                                float listCutoffSquared, const unsigned short* masks,
                                Span<NeighborEntry> candidates, NeighborEntry* kept) {
    using Simd = SimdVector<float>;
    const Vec<Simd> xi{Simd(x[0][i]), Simd(x[1][i]), Simd(x[2][i])};
    int count = 0;
    for (NeighborEntry entry : candidates) {
        const int j = entry.first;
        const Vec<Simd> xj{Simd::load(x[0] + j), Simd::load(x[1] + j), Simd::load(x[2] + j)};
        const Vec<Simd> d = xj - (xi - Vec<Simd>::from(&shifts[entry.shift].x));
        entry.mask &= masks[unsigned(j) / Simd::LANE_COUNT];
        kept[count] = entry;
        count += anyGreater(Simd(listCutoffSquared), dot(d, d));
    }
    return count;
}

}  // namespace doob::DOOB_ISA
