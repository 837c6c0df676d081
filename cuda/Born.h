// Generalized Born implicit solvent without a cutoff: HCT, OBC and GBn, with the ACE surface term.
#pragma once

#include "Vec.h"

namespace doob {

/**
 * Per-atom parameters. With I the descreening integral and ψ = offsetRadius I, the Born radius B is
 * given by 1/B = 1/offsetRadius - linearCoefficient I - tanh(αψ - βψ² + γψ³)/radius.
 */
template <class S>
struct BornAtom {
    int neckType;  ///< row and column index in the neck table
    S charge, radius, offsetRadius, scaledRadius, linearCoefficient, alpha, beta, gamma;
    S surfaceCoefficient;  ///< the surface energy is surfaceCoefficient / B⁶
};

/** The GBn neck correction, which peaks at `peakDistance` and is zero beyond `cutoff`. */
template <class S>
struct Neck {
    S peakDistance, peakValue, cutoff;
};

/**
 * Two charges at an effective distance f have energy
 * q q' (solventCoefficient e^(-κf) - soluteCoefficient) / f.
 */
template <class S>
struct Solvent {
    int neckTypeCount;  ///< the number of neck atom types; 0 without a neck correction
    S soluteCoefficient, solventCoefficient, kappa;
    S farFieldDistance;  ///< at least 3 × the largest scaled radius, and beyond overlap
    S maxNeckCutoff;
};

template <class T>
struct ValueAndDerivative {
    T value, derivative;
};

/** Per-atom intermediate values. */
template <class T>
struct BornState {
    T radius, inverseRadius;
    T radiusDerivative;  ///< dB / dI
    T energyDerivative;  ///< dE/dB, and then dE/dI
};

template <class T>
struct BornPair {
    T energy;
    T forceOverDistance;        ///< for d = x_j - x_i, the force on atom i is d × forceOverDistance
    T radiusProductDerivative;  ///< dE / d(B B')
};

/** The per-atom and per-pair functions of the model. */
template <class S>
struct BornModel {
    Span<BornAtom<S>> atoms;
    const Neck<S>* necks;
    Solvent<S> solventParameters;

    /**
     * Sets integrals[0] to the descreening of a by b at displacement d, and integrals[1] to that of
     * b by a. Returns 1 / |d|. Most pairs need only the cheaper far-field series.
     */
    template <class T>
    DOOB_INLINE T computeDescreening(const BornAtom<S>& a, const BornAtom<S>& b, const Vec<T>& d,
                                     ValueAndDerivative<T>* integrals) const {
        // The offset, in nm², keeps the result finite for coincident atoms, and is below the
        // rounding error of any other r².
        const T r2 = d.x * d.x + 1e-20 + d.y * d.y + d.z * d.z, inverse = rsqrt(r2),
                r = r2 * inverse;
        integrals[0] = computeFarFieldDescreening(b.scaledRadius, inverse);
        integrals[1] = computeFarFieldDescreening(a.scaledRadius, inverse);
        if (anyGreater(T(solventParameters.farFieldDistance), r)) {
            const ValueAndDerivative<T> exact[2] = {computeExactDescreening(a, b, r, inverse),
                                                    computeExactDescreening(b, a, r, inverse)};
            for (int direction = 0; direction < 2; direction++)
                integrals[direction] = {
                    select(r < T(solventParameters.farFieldDistance), exact[direction].value,
                           integrals[direction].value),
                    select(r < T(solventParameters.farFieldDistance), exact[direction].derivative,
                           integrals[direction].derivative)};
        }
        if (anyGreater(T(solventParameters.maxNeckCutoff), r)) {
            addNeckCorrection(necks[a.neckType + solventParameters.neckTypeCount * b.neckType], r,
                              &integrals[0]);
            addNeckCorrection(necks[b.neckType + solventParameters.neckTypeCount * a.neckType], r,
                              &integrals[1]);
        }
        return inverse;
    }

    /**
     * Sets `state` from the descreening integral `sum`, and returns the self and surface energy.
     */
    template <class T>
    DOOB_INLINE T computeRadiusAndSelfEnergy(int i, const T& sum, BornState<T>* state) const {
        const BornAtom<S>& atom = atoms[i];
        const T psi = sum * atom.offsetRadius;
        const T argument = ((psi * atom.gamma - atom.beta) * psi + atom.alpha) * psi;
        const T tanh = 2.0 / (exp(argument * -2.0) + 1.0) - 1.0;
        const T inverse =
            tanh * (-1 / atom.radius) - sum * atom.linearCoefficient + 1 / atom.offsetRadius;
        const T radius = 1.0 / inverse, inverse2 = inverse * inverse;
        const T radiusDerivative =
            (T(1.0) - tanh * tanh) * (atom.offsetRadius / atom.radius) *
                ((psi * (3 * atom.gamma) - 2 * atom.beta) * psi + atom.alpha) +
            atom.linearCoefficient;
        const ValueAndDerivative<T> self = computePolarization(radius, inverse);
        const T surface = inverse2 * inverse2 * inverse2 * atom.surfaceCoefficient;
        const S halfChargeSquared = atom.charge * atom.charge / 2;
        *state = {radius, inverse, radius * radius * radiusDerivative,
                  self.derivative * halfChargeSquared - surface * inverse * 6.0};
        return self.value * halfChargeSquared + surface;
    }

    template <class T>
    DOOB_INLINE BornPair<T> computePair(int i, int j, const T& r2, const BornState<T>& a,
                                        const BornState<T>& b) const {
        const T exponent = r2 * (a.inverseRadius * -0.25) * b.inverseRadius, decay = exp(exponent);
        const T f2 = r2 + a.radius * b.radius * decay, inverse = rsqrt(f2);
        const ValueAndDerivative<T> unitEnergy = computePolarization(f2 * inverse, inverse);
        const S chargeProduct = atoms[i].charge * atoms[j].charge;
        const T derivative = unitEnergy.derivative * chargeProduct * inverse;
        return {unitEnergy.value * chargeProduct, derivative * (decay * -0.25 + 1.0),
                derivative * decay * (exponent * -0.5 + 0.5)};
    }

    /** Returns the pair's force over distance due to the dependence of both Born radii on d. */
    template <class T>
    DOOB_INLINE T computeChainRuleForce(const BornAtom<S>& a, const BornAtom<S>& b, const Vec<T>& d,
                                        const BornState<T>& stateA,
                                        const BornState<T>& stateB) const {
        ValueAndDerivative<T> integrals[2];
        const T inverse = computeDescreening(a, b, d, integrals);
        return (integrals[0].derivative * stateA.energyDerivative +
                integrals[1].derivative * stateB.energyDerivative) *
               inverse;
    }

private:
    template <class T>
    DOOB_INLINE static ValueAndDerivative<T> computeExactDescreening(const BornAtom<S>& atom,
                                                                     const BornAtom<S>& other,
                                                                     const T& r, const T& inverse) {
        const T zero(0.0), offsetRadius(atom.offsetRadius);
        T upper = r + other.scaledRadius, signedLower = r - other.scaledRadius;
        T sign = select(signedLower < zero, T(-1.0), T(1.0));
        T lower = clampMin(signedLower * sign, offsetRadius);
        T lowerDerivative = select(signedLower * sign < offsetRadius, zero, sign);
        T inverseProduct = 1.0 / (lower * upper);
        T l = inverseProduct * upper, u = inverseProduct * lower, l2 = l * l, u2 = u * u;
        T logarithm = log(lower * u) * inverse;
        T ratio = inverse * (other.scaledRadius * other.scaledRadius), t = r - ratio;
        T value = (l - u) * 0.5 + t * (u2 - l2) * 0.125 + logarithm * 0.25;
        T derivative = (u2 - l2 * lowerDerivative) * 0.5 +
                       (ratio * inverse + 1.0) * (u2 - l2) * 0.125 +
                       (t * (l2 * l * lowerDerivative - u2 * u) +
                        (l * lowerDerivative - u - logarithm) * inverse) *
                           0.25;
        return {select(upper < offsetRadius, zero, value),
                select(upper < offsetRadius, zero, derivative)};
    }

    /**
     * The descreening integral as the series Σ k / (2k + 1) (s/r)^(2k + 1) / r, truncated at the
     * precision of S.
     */
    template <class T>
    DOOB_INLINE static ValueAndDerivative<T> computeFarFieldDescreening(S scaledRadius,
                                                                        const T& inverse) {
        const T ratio = inverse * scaledRadius, ratio2 = ratio * ratio,
                leadingTerm = ratio2 * ratio * inverse;
        constexpr int TERM_COUNT = sizeof(S) == 4 ? 7 : 17;
        T value(TERM_COUNT / (2 * TERM_COUNT + 1.0)),
            derivative(-TERM_COUNT * (2 * TERM_COUNT + 2) / (2 * TERM_COUNT + 1.0));
        DOOB_UNROLL
        for (int k = TERM_COUNT - 1; k > 0; k--) {
            value = value * ratio2 + k / (2 * k + 1.0);
            derivative = derivative * ratio2 - k * (2 * k + 2) / (2 * k + 1.0);
        }
        return {value * leadingTerm, derivative * leadingTerm * inverse};
    }

    template <class T>
    DOOB_INLINE static void addNeckCorrection(const Neck<S>& neck, const T& r,
                                              ValueAndDerivative<T>* sum) {
        T d = r - neck.peakDistance, d2 = d * d, d4 = d2 * d2;
        T reciprocal = 1.0 / (d2 * (d4 * 3e5 + 100.0) + 1.0);
        T value = select(T(neck.cutoff) < r, T(0.0), reciprocal * neck.peakValue);
        sum->value += value;
        sum->derivative += value * reciprocal * d * (d4 * -1.8e6 - 200.0);
    }

    /** Returns the energy of two unit charges at effective distance f, and its derivative in f. */
    template <class T>
    DOOB_INLINE ValueAndDerivative<T> computePolarization(const T& f, const T& inverse) const {
        if (solventParameters.kappa == 0) {
            T energy = inverse *
                       (solventParameters.solventCoefficient - solventParameters.soluteCoefficient);
            return {energy, -(energy * inverse)};
        }
        T screened = exp(f * -solventParameters.kappa) * solventParameters.solventCoefficient;
        T energy = (screened - solventParameters.soluteCoefficient) * inverse;
        return {energy, -((energy + screened * solventParameters.kappa) * inverse)};
    }
};

/** Computes the Born radii, and returns the sum of the self and surface energies. */
template <class T, class S>
DOOB_INLINE T computeBornRadii(const BornModel<S>& model, const Vec<T>* x, BornState<T>* state) {
    const int atomCount = model.atoms.size;
    T energy(0.0);
    // radiusDerivative accumulates the descreening integral until the radius is computed.
    for (int i = 0; i < atomCount; i++) state[i].radiusDerivative = T(0.0);
    for (int i = 0; i < atomCount; i++) {
        T sum = state[i].radiusDerivative;
        for (int j = i + 1; j < atomCount; j++) {
            ValueAndDerivative<T> integrals[2];
            model.computeDescreening(model.atoms[i], model.atoms[j], x[j] - x[i], integrals);
            sum += integrals[0].value;
            state[j].radiusDerivative += integrals[1].value;
        }
        energy += model.computeRadiusAndSelfEnergy(i, sum, &state[i]);
    }
    return energy;
}

/** Adds the pair forces at fixed Born radii, and returns the pair energy. */
template <class T, class S>
DOOB_INLINE T addBornPairForces(const BornModel<S>& model, const Vec<T>* x, Vec<T>* f,
                                BornState<T>* state) {
    T total(0.0);
    for (int i = 0; i < model.atoms.size; i++) {
        const BornState<T> stateI = state[i];
        T energy(0.0), energyDerivative = stateI.energyDerivative;
        Vec<T> fi = f[i];
        for (int j = i + 1; j < model.atoms.size; j++) {
            const Vec<T> d = x[j] - x[i];
            const BornPair<T> pair = model.computePair(i, j, dot(d, d), stateI, state[j]);
            energy += pair.energy;
            fi += d * pair.forceOverDistance;
            f[j] -= d * pair.forceOverDistance;
            energyDerivative += pair.radiusProductDerivative * state[j].radius;
            state[j].energyDerivative += pair.radiusProductDerivative * stateI.radius;
        }
        f[i] = fi;
        state[i].energyDerivative = energyDerivative * stateI.radiusDerivative;
        total += energy;
    }
    return total;
}

/** Adds the forces due to the dependence of the Born radii on the positions. */
template <class T, class S>
DOOB_INLINE void addBornChainRuleForces(const BornModel<S>& model, const Vec<T>* x, Vec<T>* f,
                                        const BornState<T>* state) {
    for (int i = 0; i < model.atoms.size; i++) {
        Vec<T> fi = f[i];
        for (int j = i + 1; j < model.atoms.size; j++) {
            const Vec<T> d = x[j] - x[i],
                         force = d * model.computeChainRuleForce(model.atoms[i], model.atoms[j], d,
                                                                 state[i], state[j]);
            fi += force;
            f[j] -= force;
        }
        f[i] = fi;
    }
}

}  // namespace doob
