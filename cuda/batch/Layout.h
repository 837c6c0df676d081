// The structures that the host writes to device memory for the kernels in this directory.
#pragma once

#include "../paths/Dynamics.h"

namespace doob {

/** A term mask has these bits, and one per nonempty table of Potential::forEachTermTable. */
constexpr unsigned IMPLICIT_SOLVENT_TERM = 1 << 16, SALT_TERM = 1 << 17;

/** Index tables with which each atom gathers its force, so no two threads write one address. */
struct GatherTables {
    /**
     * Terms write their forces to slots, table by table. These are the slot indices of each atom,
     * and the end of each atom's indices.
     */
    Span<int> slots, slotEnds;
    /** (⌈atoms / 32⌉, atoms): bit j of column i is set if atoms i and j are in a PairRange. */
    Span<unsigned> pairMasks;
};

template <class S>
struct ForcesLayout {
    Potential<S> potential;
    GatherTables gatherTables;
};

struct PathsLayout {
    Dynamics dynamics;
    GatherTables gatherTables;
    PathBuffers buffers;
};

}  // namespace doob
