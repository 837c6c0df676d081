// The sum of all fused terms.
#pragma once

#include "Bonded.h"
#include "Born.h"
#include "Nonbonded.h"

namespace doob {

/** A System's fused terms, with parameters in precision S. Any table may be empty. */
template <class S>
struct Potential {
    int atomCount = 0;
    Span<Bond<S>> bonds;
    Span<Angle<S>> angles;
    Span<Torsion<S>> torsions;
    Span<CmapTorsion> cmapTorsions;
    Span<NonbondedException<S>> exceptions;
    Span<CustomTerm<1>> customExternals;
    Span<CustomTerm<2>> customBonds;
    Span<CustomTerm<3>> customAngles;
    Span<CustomTerm<4>> customTorsions;
    Span<FourierCoefficient<S>> fourierCoefficients;
    Span<Instruction<S>> instructions;
    Span<S> parameters;

    Span<PairRange> pairRanges;
    Span<S> charges;  ///< multiplied by √(1/4πε₀)
    Span<int> atomTypes;
    Span<S> lennardJonesTable;  ///< (types, 2, atoms): repulsion and attraction coefficients

    Span<BornAtom<S>> bornAtoms;
    Span<Neck<S>> necks;
    Span<Solvent<S>> solvent;

    DOOB_INLINE PairParameters<S> getPairParameters(int i) const {
        const S* row = lennardJonesTable.data + 2 * atomCount * atomTypes[i];
        return {charges[i], charges.data, row, row + atomCount};
    }

    /** Calls visit(terms) for each table of fixed-arity terms. */
    template <class Visit>
    DOOB_INLINE void forEachTermTable(Visit visit) const {
        visit(bonds), visit(angles), visit(torsions), visit(cmapTorsions), visit(exceptions);
        visit(customExternals), visit(customBonds), visit(customAngles), visit(customTorsions);
    }

    /** Calls visit(name, span) for every table, where `name` is its key in Python. */
    template <class Visit>
    void forEachTable(Visit visit) {
        visit("bonds", bonds);
        visit("angles", angles);
        visit("torsions", torsions);
        visit("cmap_torsions", cmapTorsions);
        visit("exceptions", exceptions);
        visit("custom_externals", customExternals);
        visit("custom_bonds", customBonds);
        visit("custom_angles", customAngles);
        visit("custom_torsions", customTorsions);
        visit("fourier_coefficients", fourierCoefficients);
        visit("instructions", instructions);
        visit("parameters", parameters);
        visit("pair_ranges", pairRanges);
        visit("charges", charges);
        visit("atom_types", atomTypes);
        visit("lennard_jones_table", lennardJonesTable);
        visit("born_atoms", bornAtoms);
        visit("necks", necks);
        visit("solvent", solvent);
    }
};

/** Sets f to the forces at x and returns the energy. `born` is scratch with one entry per atom. */
template <class T, class S>
DOOB_INLINE T computeEnergyAndForces(const Potential<S>& p, const Vec<T>* __restrict x,
                                     Vec<T>* __restrict f, BornState<T>* __restrict born) {
    for (int i = 0; i < p.atomCount; i++) f[i] = Vec<T>::zero();
    T bonded(0.0), nonbonded(0.0), solvation(0.0);
    p.forEachTermTable([&](auto terms) {
        T sum(0.0);
        for (const auto& row : terms) {
            const auto term = row.evaluate(p, x);
            sum += term.energy;
            DOOB_UNROLL
            for (int n = 0; n < term.ARITY; n++) f[getAtomIndex(row, n)] += term.forces[n];
        }
        bonded += sum;
    });
    for (const auto& range : p.pairRanges)
        nonbonded += addPairRangeForces(range, p.getPairParameters(range.i), x, f);
    for (const auto& solventParameters : p.solvent) {
        const BornModel<S> model{p.bornAtoms, p.necks.data, solventParameters};
        solvation += computeBornRadii(model, x, born);
        solvation += addBornPairForces(model, x, f, born);
        addBornChainRuleForces(model, x, f, born);
    }
    return bonded + nonbonded + solvation;
}

}  // namespace doob
