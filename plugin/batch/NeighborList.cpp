#include "NeighborList.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "Kernels.h"

namespace doob {

namespace {

using Point = Vec<float>;
enum Column { X = 0, CHARGE = 3, HALF_SIGMA, TWO_ROOT_EPSILON, FORCE, COLUMN_COUNT = FORCE + 3 };

Point getBoxVector(const EwaldTables& ewald, int i) {
    return Point::from(ewald.settings[0].box + 3 * i);
}

/** Returns the squared distance between two axis-aligned bounding boxes. */
float computeBoxDistanceSquared(const Point& low, const Point& high, const Point& otherLow,
                                const Point& otherHigh) {
    const Point a = low - otherHigh, b = otherLow - high;
    auto clampNonnegative = [](float v) { return (v + std::abs(v)) / 2; };  // branch-free
    const Point gap{clampNonnegative(a.x) + clampNonnegative(b.x),
                    clampNonnegative(a.y) + clampNonnegative(b.y),
                    clampNonnegative(a.z) + clampNonnegative(b.z)};
    return dot(gap, gap);
}

}  // namespace

NeighborList::NeighborList(const EwaldTables& ewald,
                           const std::vector<std::vector<int>>& exclusions, float skin)
    : ewald(ewald),
      exclusions(exclusions),
      atomCount(ewald.atoms.size),
      laneCount(getKernels().singlePrecision.laneCount),
      paddedCount((atomCount + laneCount - 1) / laneCount * laneCount),
      skin(skin),
      listCutoffSquared(std::pow(ewald.settings[0].cutoff + skin, 2)),
      wrapOffsets(atomCount),
      wrappedPositions(atomCount),
      sortedToOriginal(atomCount),
      originalToSorted(atomCount),
      entryEnds(atomCount),
      columns(COLUMN_COUNT * paddedCount),
      masks(paddedCount / laneCount, 0xffff) {
    const Point cell{getBoxVector(ewald, 0).x, getBoxVector(ewald, 1).y, getBoxVector(ewald, 2).z};
    for (int k = 0; k < 7 * 7 * 7; k++) {
        const Point shift = getBoxVector(ewald, 0) * (k % 7 - 3) +
                            getBoxVector(ewald, 1) * (k / 7 % 7 - 3) +
                            getBoxVector(ewald, 2) * (k / 49 - 3);
        if (computeBoxDistanceSquared(Point::zero(), cell, shift, shift + cell) < listCutoffSquared)
            shifts.push_back(shift);
    }
}

SortedAtoms NeighborList::updatePositions(const std::vector<Point>& x) {
    if (isStale(x)) rebuild(x);
    for (int sortedIndex = 0; sortedIndex < atomCount; sortedIndex++) {
        const Point wrapped =
            x[sortedToOriginal[sortedIndex]] - wrapOffsets[sortedToOriginal[sortedIndex]];
        for (int axis = 0; axis < 3; axis++) getColumn(X + axis)[sortedIndex] = (&wrapped.x)[axis];
    }
    std::fill_n(getColumn(FORCE), 3 * paddedCount, 0.0f);
    return {atomCount,
            {getColumn(X), getColumn(X + 1), getColumn(X + 2)},
            getColumn(CHARGE),
            getColumn(HALF_SIGMA),
            getColumn(TWO_ROOT_EPSILON),
            {getColumn(FORCE), getColumn(FORCE + 1), getColumn(FORCE + 2)},
            shifts.data(),
            entries.data(),
            entryEnds.data()};
}

void NeighborList::scatterForces(std::vector<Point>& f) const {
    const float* forces = &columns[FORCE * paddedCount];
    for (int sortedIndex = 0; sortedIndex < atomCount; sortedIndex++)
        f[sortedToOriginal[sortedIndex]] += {forces[sortedIndex], forces[paddedCount + sortedIndex],
                                             forces[2 * paddedCount + sortedIndex]};
}

bool NeighborList::isStale(const std::vector<Point>& x) const {
    if (referencePositions.empty()) return true;
    float largest = 0, secondLargest = 0;  // the two largest squared displacements
    for (int i = 0; i < atomCount; i++) {
        const float displacementSquared =
            dot(x[i] - referencePositions[i], x[i] - referencePositions[i]);
        if (displacementSquared > secondLargest)
            secondLargest = std::min(largest, displacementSquared),
            largest = std::max(largest, displacementSquared);
    }
    return std::sqrt(largest) + std::sqrt(secondLargest) > skin;
}

void NeighborList::rebuild(const std::vector<Point>& x) {
    referencePositions = x;
    for (int i = 0; i < atomCount; i++) {
        wrapOffsets[i] = Point::zero();
        for (int axis = 2; axis >= 0; axis--) {
            const Point boxVector = getBoxVector(ewald, axis), remainder = x[i] - wrapOffsets[i];
            wrapOffsets[i] += boxVector * std::floor((&remainder.x)[axis] / (&boxVector.x)[axis]);
        }
        wrappedPositions[i] = x[i] - wrapOffsets[i];
    }
    std::iota(sortedToOriginal.begin(), sortedToOriginal.end(), 0);
    tree.clear();
    buildSubtree(0, atomCount);
    for (int sortedIndex = 0; sortedIndex < atomCount; sortedIndex++) {
        const int i = sortedToOriginal[sortedIndex];
        originalToSorted[i] = sortedIndex;
        for (int axis = 0; axis < 3; axis++)
            getColumn(X + axis)[sortedIndex] = (&wrappedPositions[i].x)[axis];
        getColumn(CHARGE)[sortedIndex] = ewald.atoms[i].charge;
        getColumn(HALF_SIGMA)[sortedIndex] = ewald.atoms[i].halfSigma;
        getColumn(TWO_ROOT_EPSILON)[sortedIndex] = ewald.atoms[i].twoRootEpsilon;
    }
    entries.clear();
    for (const Node& node : tree) {
        if (node.rightChild) continue;
        candidates.clear();
        for (size_t shift = 0; shift < shifts.size(); shift++)
            findCandidateClusters(node, 0, shift);
        appendEntries(node);
    }
}

/** Recursively bisects a range of atoms along its longest axis, until each leaf is one cluster. */
void NeighborList::buildSubtree(int begin, int end) {
    Point low = wrappedPositions[sortedToOriginal[begin]], high = low;
    for (int sortedIndex = begin; sortedIndex < end; sortedIndex++) {
        const Point& p = wrappedPositions[sortedToOriginal[sortedIndex]];
        low = {std::min(low.x, p.x), std::min(low.y, p.y), std::min(low.z, p.z)};
        high = {std::max(high.x, p.x), std::max(high.y, p.y), std::max(high.z, p.z)};
    }
    const int node = tree.size(), clusterCount = (end - begin + laneCount - 1) / laneCount;
    tree.push_back({begin, end, 0, low, high});
    if (clusterCount == 1) return;
    const Point size = high - low;
    const int axis = size.x > std::max(size.y, size.z) ? 0 : size.y > size.z ? 1 : 2;
    const int middle = begin + clusterCount / 2 * laneCount;
    std::nth_element(sortedToOriginal.begin() + begin, sortedToOriginal.begin() + middle,
                     sortedToOriginal.begin() + end, [&](int i, int j) {
                         return (&wrappedPositions[i].x)[axis] < (&wrappedPositions[j].x)[axis];
                     });
    buildSubtree(begin, middle);
    tree[node].rightChild = tree.size();
    buildSubtree(middle, end);
}

/**
 * Appends the clusters below `node` that are within the list cutoff of `cluster` and do not precede
 * it.
 */
void NeighborList::findCandidateClusters(const Node& cluster, int node, int shift) {
    const Node& other = tree[node];
    if (other.end <= cluster.begin ||
        !(computeBoxDistanceSquared(cluster.low, cluster.high, other.low + shifts[shift],
                                    other.high + shifts[shift]) < listCutoffSquared))
        return;
    if (other.rightChild)
        return findCandidateClusters(cluster, node + 1, shift),
               findCandidateClusters(cluster, other.rightChild, shift);
    const unsigned short occupiedMask = (1u << (other.end - other.begin)) - 1;
    candidates.push_back({other.begin, static_cast<unsigned short>(shift), occupiedMask});
}

void NeighborList::appendEntries(const Node& cluster) {
    const float* x[3] = {getColumn(X), getColumn(X + 1), getColumn(X + 2)};
    for (int sortedIndex = cluster.begin; sortedIndex < cluster.end; sortedIndex++) {
        const std::vector<int>& excludedAtoms = exclusions[sortedToOriginal[sortedIndex]];
        // Only later atoms of the same cluster, so that each pair is listed once.
        masks[cluster.begin / laneCount] = 0xfffe << (sortedIndex - cluster.begin);
        for (int atom : excludedAtoms)
            masks[originalToSorted[atom] / laneCount] &=
                ~(1u << originalToSorted[atom] % laneCount);
        const size_t first = entries.size();
        entries.resize(first + candidates.size());
        entryEnds[sortedIndex] =
            first + getKernels().ewald.pruneEntries(
                        x, sortedIndex, shifts.data(), listCutoffSquared, masks.data(),
                        {candidates.data(), int(candidates.size())}, entries.data() + first);
        entries.resize(entryEnds[sortedIndex]);
        for (int atom : excludedAtoms) masks[originalToSorted[atom] / laneCount] = 0xffff;
    }
    masks[cluster.begin / laneCount] = 0xffff;
}

}  // namespace doob
