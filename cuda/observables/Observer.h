// Evaluates collective variables and state labels, with an ExecutionPolicy of paths/Path.h.
#pragma once

#include "Rmsd.h"

namespace doob {

template <class ExecutionPolicy>
struct Observer {
    using Real = typename ExecutionPolicy::Real;
    using Vector = Vec<Real>;
    static constexpr double TWO_PI = 6.283185307179586;

    const Observables& tables;
    int atomCount;
    const Vector* x;
    Vector *permuted, *buffer;  ///< scratch arrays of atomCount entries

    /** Stores one observation in each of `rows`, which are `pitch` apart. Returns the label. */
    DOOB_INLINE Real observe(ExecutionPolicy& policy, size_t pitch, float* rows) const {
        for (int k = 0; k < tables.recordedCount; k++)
            policy.storeScalar(evaluate(tables.variables[k]), pitch, rows + k);
        const Real label = classify();
        policy.storeScalar(label, pitch, rows + tables.recordedCount);
        return label;
    }

private:
    /** Returns the index of the first state that contains x. No state contains NaN. */
    DOOB_INLINE Real classify() const {
        const Real zero(0.0);
        Real label = double(NO_STATE);
        for (int state = tables.stateEnds.size - 1; state >= 0; state--) {
            Real isInside(1.0);
            for (int k = state > 0 ? tables.stateEnds[state - 1] : 0;
                 k < tables.stateEnds[state] && anyGreater(isInside, zero); k++) {
                const Interval& interval = tables.intervals[k];
                const CollectiveVariable& variable = tables.variables[interval.variable];
                Real offset = evaluate(variable) - interval.low;
                if (variable.kind == TORSION_VARIABLE)  // low is in [-π, π]
                    offset = select(offset < zero, offset + TWO_PI, offset);
                isInside = select(offset < Real(interval.width),
                                  select(offset < zero, zero, isInside), zero);
            }
            label = select(zero < isInside, Real(state), label);
        }
        return label;
    }

    DOOB_NOINLINE Real evaluate(const CollectiveVariable& variable) const {
        const auto [kind, i, j, k, l] = variable;
        if (kind == DISTANCE_VARIABLE) return computeDistance(i, j);
        if (kind == COORDINATE_VARIABLE) return (&x[i].x)[j];
        if (kind == RMSD_VARIABLE) return computeSymmetricRmsd(tables.rmsdDefinitions[i]);
        if (kind == CONTACT_VARIABLE) return computeContactFraction(tables.contacts.subspan(i, j));
        const Vector direction = computeTorsionDirection(x, i, j, k, l);
        const Real angle = atan2NonnegativeY(clampMin(direction.y, -direction.y), direction.x);
        return select(direction.y < Real(0.0), -angle, angle);
    }

    DOOB_INLINE Real computeDistance(int i, int j) const {
        Vector d = x[j] - x[i];
        for (int axis = tables.box.size / 3 - 1; axis >= 0; axis--) {
            const float* boxVector = &tables.box[3 * axis];
            d -= Vector::from(boxVector) * floor((&d.x)[axis] * (1 / boxVector[axis]) + 0.5);
        }
        return sqrt(dot(d, d));
    }

    DOOB_INLINE Real computeContactFraction(Span<Contact> contacts) const {
        Vector sum = Vector::zero();
        DOOB_PARALLEL_FOR (k, contacts.size) {
            const Contact& contact = contacts[k];
            const Real excess = computeDistance(contact.i, contact.j) - contact.cutoff;
            sum.x += 1.0 / (exp(excess * contact.steepness) + 1.0);
        }
        Step<Real, float>::sumOverThreads(&sum, 1, nullptr);
        return sum.x * (1.0f / contacts.size);
    }

    DOOB_INLINE Real computeSymmetricRmsd(const RmsdDefinition& definition) const {
        if (definition.groupCount > 0) {
            DOOB_PARALLEL_FOR (i, atomCount) permuted[i] = x[i];
            DOOB_SYNC
        }
        for (const auto& group :
             tables.symmetryGroups.subspan(definition.firstGroup, definition.groupCount))
            permuteToReference(tables, group, permuted, buffer);
        return computeRmsd(tables, definition, definition.groupCount > 0 ? permuted : x);
    }
};

}  // namespace doob
