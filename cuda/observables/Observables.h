// The tables that define collective variables and states. Python's engine.observables writes them.
#pragma once

#include "../Vec.h"

namespace doob {

enum VariableKind {
    TORSION_VARIABLE,     ///< atoms i, j, k and l
    DISTANCE_VARIABLE,    ///< atoms i and j
    COORDINATE_VARIABLE,  ///< axis j of atom i
    RMSD_VARIABLE,        ///< row i of rmsdDefinitions
    CONTACT_VARIABLE      ///< j rows of contacts, from row i
};

struct CollectiveVariable {
    int kind, i, j, k, l;
};

/** `axisCount` applies only without superposition. */
struct RmsdDefinition {
    int firstAtom, atomCount, firstGroup, groupCount, isSuperposed, axisCount;
};

/** With superposition, the reference positions are relative to their centroid. */
struct ReferenceAtom {
    int atom;
    float x, y, z;
};

/**
 * Atoms that may be exchanged. Its permutations are consecutive rows of `atomCount` entries in
 * permutedAtoms, the first being the identity. Each has `termCount` consecutive mismatchTerms.
 */
struct SymmetryGroup {
    int firstAtom, atomCount, permutationCount, firstTerm, termCount;
};

/**
 * Scores a permutation against the reference structure, by the torsion i-j-k-l with the reference's
 * `cosine` and `sine`, or by the chirality of those atoms if `chiralityPenalty` is nonzero. The
 * penalty has the sign of the reference's signed volume.
 */
struct MismatchTerm {
    int i, j, k, l;
    float cosine, sine, chiralityPenalty;
};

/** Contributes 1 / (1 + exp(steepness × (distance - cutoff))) to a contact fraction. */
struct Contact {
    int i, j;
    float cutoff, steepness;
};

/** The condition 0 ≤ value - low < width, modulo 2π for a torsion. */
struct Interval {
    int variable;
    float low, width;
};

/** The label of a configuration that is in no state. */
constexpr int NO_STATE = -1;

/** An observation holds the first `recordedCount` variables, followed by the state label. */
struct Observables {
    Span<CollectiveVariable> variables;
    Span<RmsdDefinition> rmsdDefinitions;
    Span<ReferenceAtom> referenceAtoms;
    Span<SymmetryGroup> symmetryGroups;
    Span<int> permutedAtoms;
    Span<MismatchTerm> mismatchTerms;
    Span<Contact> contacts;
    Span<Interval> intervals;
    Span<int> stateEnds;  ///< a state is the intersection of the intervals up to its end index
    Span<float> box;      ///< (3, 3) for minimum-image distances, or empty
    int recordedCount = 0;

    template <class Visit>
    void forEachTable(Visit visit) {
        visit("variables", variables), visit("rmsd_definitions", rmsdDefinitions);
        visit("reference_atoms", referenceAtoms), visit("symmetry_groups", symmetryGroups);
        visit("permuted_atoms", permutedAtoms), visit("mismatch_terms", mismatchTerms);
        visit("contacts", contacts), visit("intervals", intervals);
        visit("state_ends", stateEnds), visit("box", box);
    }
};

}  // namespace doob
