// Computes the forces of one configuration with a thread block.
//
// Each pair is evaluated once for each of its atoms. That doubles the arithmetic but needs no
// atomic operations, so results are deterministic. THREADS_PER_ATOM consecutive threads divide each
// atom's pairs.
#pragma once

#include "Block.h"
#include "Layout.h"

namespace doob {

template <class T, class S>
struct BlockForces {
    const Potential<S>& p;
    const GatherTables& gatherTables;
    Vec<T>* slots;
    BornState<T>* born;

    DOOB_INLINE BlockForces(const Potential<S>& p, const GatherTables& gatherTables,
                            ScratchAllocator& atomScratch, ScratchAllocator slotScratch)
        : p(p),
          gatherTables(gatherTables),
          slots(slotScratch.allocate<Vec<T>>(gatherTables.slots.size)),
          born(atomScratch.allocate<BornState<T>>(p.bornAtoms.size)) {}

    /** Sets f, and returns this thread's partial sum of the energy. */
    DOOB_INLINE T operator()(const Vec<T>* x, Vec<T>* f) const {
        T energy = computeTermForces(x);
        DOOB_SYNC
        sumPerAtom<Vec<T>>(
            [&](int i, Vec<T>* force) {
                const int first = i > 0 ? gatherTables.slotEnds[i - 1] : 0,
                          end = gatherTables.slotEnds[i];
                const int* indices = gatherTables.slots.data;
#pragma unroll 4
                for (int n = first + getGroupRank(); n < end; n += THREADS_PER_ATOM)
                    *force += slots[indices[n]];
                if (p.pairRanges.size > 0) energy += addPairForces(i, x, force) * 0.5;
            },
            [&](int i, const Vec<T>& force) { f[i] = force; });
        if constexpr (TERM_MASK & IMPLICIT_SOLVENT_TERM)
            energy += addSolventForces({p.bornAtoms, p.necks.data, p.solvent[0]}, x, f);
        DOOB_SYNC
        return energy;
    }

private:
    struct BornSums {
        Vec<T> force;
        T energyDerivative;
    };

    /** Returns this thread's index among the threads assigned to its atom. */
    DOOB_INLINE static int getGroupRank() { return threadIdx.x % THREADS_PER_ATOM; }

    /**
     * For each atom i, its threads call accumulate(i, &partialSum), and then the first of them
     * calls store(i, total). Sum is a struct of numbers. An atom has the same threads in every
     * call.
     */
    template <class Sum, class Accumulate, class Store>
    DOOB_INLINE void sumPerAtom(Accumulate accumulate, Store store) const {
        for (int first = 0; first < ATOM_COUNT; first += THREAD_COUNT / THREADS_PER_ATOM) {
            const int i = first + threadIdx.x / THREADS_PER_ATOM;
            Sum sum{};
            if (i < ATOM_COUNT) accumulate(i, &sum);
            sumOverGroup<THREADS_PER_ATOM>(reinterpret_cast<DeviceScalar<S>*>(&sum),
                                           sizeof(Sum) / sizeof(S));
            if (i < ATOM_COUNT && getGroupRank() == 0) store(i, sum);
        }
    }

    /**
     * Writes each term's forces to its slots. Term types absent from TERM_MASK are compiled out.
     */
    DOOB_INLINE T computeTermForces(const Vec<T>* x) const {
        T energy(0.0);
        Vec<T>* first = slots;
        int tableIndex = 0;
        p.forEachTermTable([&](auto terms) {
            constexpr int ARITY = decltype(terms[0].evaluate(p, x))::ARITY;
            if (!(TERM_MASK >> tableIndex++ & 1)) return;
            DOOB_PARALLEL_FOR (k, terms.size) {
                const auto term = terms[k].evaluate(p, x);
                energy += term.energy;
                DOOB_UNROLL
                for (int n = 0; n < ARITY; n++) first[ARITY * k + n] = term.forces[n];
            }
            first += ARITY * terms.size;
        });
        return energy;
    }

    /** Uses the parameter row of atom j, so that adjacent threads make coalesced reads. */
    DOOB_INLINE T addPairForces(int i, const Vec<T>* x, Vec<T>* force) const {
        const Vec<T> position = x[i];
        const Potential<S> tables = p;  // in registers
        const T zero(0.0);
        T energy = zero;
        for (int first = 0; first < ATOM_COUNT; first += 32) {
            unsigned bits = gatherTables.pairMasks[first / 32 * ATOM_COUNT + i] >> getGroupRank();
            const int end = first + 32 < ATOM_COUNT ? first + 32 : ATOM_COUNT;
#pragma unroll 4
            for (int j = first + getGroupRank(); j < end; j += THREADS_PER_ATOM) {
                const Vec<T> d = position - x[j];
                const PairInteraction<T> pair = tables.getPairParameters(j).evaluate(i, d);
                energy += select(bits & 1, pair.energy, zero);
                *force += d * select(bits & 1, pair.forceOverDistance, zero);
                bits >>= THREADS_PER_ATOM;
            }
        }
        return energy;
    }

    /** Calls visit(j, x[j] - x[i]) for each atom j ≠ i assigned to this thread. */
    template <int UNROLL, class Visit>
    DOOB_INLINE void forEachOtherAtom(int i, const Vec<T>* x, Visit visit) const {
        const Vec<T> position = x[i];
#pragma unroll UNROLL
        for (int k = getGroupRank(); k < ATOM_COUNT - 1; k += THREADS_PER_ATOM) {
            const int j = k + (k >= i);
            visit(j, x[j] - position);
        }
    }

    DOOB_INLINE T addSolventForces(BornModel<S> model, const Vec<T>* x, Vec<T>* f) const {
        if (!(TERM_MASK & SALT_TERM)) model.solventParameters.kappa = 0;  // compiles out salt
        T energy(0.0);
        sumPerAtom<T>(
            [&](int i, T* descreening) {
                const BornAtom<S> atom = model.atoms[i];
                forEachOtherAtom<1>(i, x, [&](int j, const Vec<T>& d) {
                    ValueAndDerivative<T> integrals[2];
                    model.computeDescreening(atom, model.atoms[j], d, integrals);
                    *descreening += integrals[0].value;
                });
            },
            [&](int i, const T& descreening) {
                energy += model.computeRadiusAndSelfEnergy(i, descreening, &born[i]);
            });
        DOOB_SYNC
        sumPerAtom<BornSums>(
            [&](int i, BornSums* sums) {
                const BornState<T> state = born[i];
                forEachOtherAtom<4>(i, x, [&](int j, const Vec<T>& d) {
                    const BornPair<T> pair = model.computePair(i, j, dot(d, d), state, born[j]);
                    energy += pair.energy * 0.5;
                    sums->force += d * pair.forceOverDistance;
                    sums->energyDerivative += pair.radiusProductDerivative * born[j].radius;
                });
            },
            [&](int i, const BornSums& sums) {
                f[i] += sums.force;
                born[i].energyDerivative =
                    (born[i].energyDerivative + sums.energyDerivative) * born[i].radiusDerivative;
            });
        DOOB_SYNC
        sumPerAtom<Vec<T>>(
            [&](int i, Vec<T>* force) {
                const BornAtom<S> atom = model.atoms[i];
                const BornState<T> state = born[i];
                forEachOtherAtom<1>(i, x, [&](int j, const Vec<T>& d) {
                    *force +=
                        d * model.computeChainRuleForce(atom, model.atoms[j], d, state, born[j]);
                });
            },
            [&](int i, const Vec<T>& force) { f[i] += force; });
        return energy;
    }
};

}  // namespace doob
