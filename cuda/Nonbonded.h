// Coulomb and Lennard-Jones terms without a cutoff.
#pragma once

#include "Bonded.h"

namespace doob {

template <class T>
struct PairInteraction {
    T energy;
    T forceOverDistance;  ///< for d = x_j - x_i, the force on atom j is d × forceOverDistance
};

/** E = coulomb / r + repulsion / r¹² - attraction / r⁶. The constants are T or scalars. */
template <class T, class C>
DOOB_INLINE PairInteraction<T> computePairInteraction(const Vec<T>& d, const C& coulomb,
                                                      const C& repulsion, const C& attraction) {
    const T inverse = rsqrt(dot(d, d)), inverse2 = inverse * inverse;
    const T inverse6 = inverse2 * inverse2 * inverse2, repulsionOverR6 = inverse6 * repulsion;
    const T lennardJones = (repulsionOverR6 - attraction) * inverse6,
            electrostatic = inverse * coulomb;
    return {lennardJones + electrostatic,
            ((repulsionOverR6 * inverse6 + lennardJones) * 6.0 + electrostatic) * inverse2};
}

/** A pair whose parameters override the combining rules. */
template <class S>
struct NonbondedException {
    static constexpr int ARITY = 2;
    int i, j;
    S coulomb, repulsion, attraction;

    template <class T, class P>
    DOOB_INLINE TermResult<T, 2> evaluate(const P&, const Vec<T>* x) const {
        const Vec<T> d = x[j] - x[i];
        const PairInteraction<T> pair = computePairInteraction(d, coulomb, repulsion, attraction);
        return {pair.energy, {d * -pair.forceOverDistance, d * pair.forceOverDistance}};
    }
};

/** Atom i interacts with the atoms in [begin, end). Excluded pairs are in no range. */
struct PairRange {
    int i, begin, end;
};

/** The interaction parameters of one atom with every other atom. */
template <class S>
struct PairParameters {
    S charge;
    const S *charges, *repulsions, *attractions;

    template <class T>
    DOOB_INLINE PairInteraction<T> evaluate(int j, const Vec<T>& d) const {
        return computePairInteraction(d, charge * charges[j], repulsions[j], attractions[j]);
    }
};

template <class T, class S>
DOOB_INLINE T addPairRangeForces(const PairRange& range, const PairParameters<S> parameters,
                                 const Vec<T>* x, Vec<T>* f) {
    const Vec<T> xi = x[range.i];
    Vec<T> fi = f[range.i];
    T energy(0.0);
    for (int j = range.begin; j < range.end; j++) {
        const Vec<T> d = x[j] - xi;
        const PairInteraction<T> pair = parameters.evaluate(j, d);
        energy += pair.energy;
        f[j] += d * pair.forceOverDistance;
        fi -= d * pair.forceOverDistance;
    }
    f[range.i] = fi;
    return energy;
}

}  // namespace doob
