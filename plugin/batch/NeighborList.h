// An atom-cluster Verlet neighbor list for one configuration in a periodic box.
#pragma once

#include <vector>

#include "EwaldTables.h"

namespace doob {

/** Persists between the steps of a path, and is rebuilt when displacements exceed the skin. */
class NeighborList {
public:
    /** @param exclusions  for each atom, the indices of the atoms excluded from its pairs */
    NeighborList(const EwaldTables& ewald, const std::vector<std::vector<int>>& exclusions,
                 float skin);

    /** Returns the sorted atoms at positions x, which must be finite, with zeroed forces. */
    SortedAtoms updatePositions(const std::vector<Vec<float>>& x);

    /** Adds the sorted atoms' forces to f, which is in the original atom order. */
    void scatterForces(std::vector<Vec<float>>& f) const;

private:
    /**
     * A k-d tree node: a range of sorted atoms and its bounding box. The left child is the next
     * node, and `rightChild` is 0 for a leaf.
     */
    struct Node {
        int begin, end, rightChild;
        Vec<float> low, high;
    };

    bool isStale(const std::vector<Vec<float>>& x) const;
    void rebuild(const std::vector<Vec<float>>& x);
    void buildSubtree(int begin, int end);
    void findCandidateClusters(const Node& cluster, int node, int shift);
    void appendEntries(const Node& cluster);
    float* getColumn(int index) { return &columns[index * paddedCount]; }

    const EwaldTables& ewald;
    const std::vector<std::vector<int>>& exclusions;
    const int atomCount, laneCount, paddedCount;
    const float skin, listCutoffSquared;
    std::vector<Vec<float>> shifts, referencePositions, wrapOffsets, wrappedPositions;
    std::vector<int> sortedToOriginal, originalToSorted, entryEnds;
    std::vector<float> columns;  ///< the position, parameter and force arrays of SortedAtoms
    std::vector<Node> tree;
    std::vector<NeighborEntry> candidates, entries;
    std::vector<unsigned short> masks;
};

}  // namespace doob
