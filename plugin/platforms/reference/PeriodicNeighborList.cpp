#include "PeriodicNeighborList.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ReferenceNeighborList.h"
#include "SymbolRedirection.h"

using OpenMM::Vec3;

namespace doob {

namespace {

/** A cell is at least cutoff / CELLS_PER_CUTOFF wide, between its opposite faces. */
constexpr int CELLS_PER_CUTOFF = 2;
/** An upper bound on the rounding error of a fractional coordinate. */
constexpr double FRACTIONAL_TOLERANCE = 1e-9;

/** The image of `delta` with each component within half of the box's diagonal element. */
Vec3 computeMinimumImage(Vec3 delta, const Vec3* box) {
    for (int axis = 2; axis >= 0; axis--)
        delta -= box[axis] * std::floor(delta[axis] / box[axis][axis] + 0.5);
    return delta;
}

/** Cells along the box vectors. Their adjacency does not depend on the skew of the box. */
class CellGrid {
public:
    using Cell = std::array<int, 3>;

    CellGrid(const Vec3* box, double cutoff, int atomCount) {
        const double volume = box[0][0] * box[1][1] * box[2][2];
        const double maxCellCount = 1 + 2 * std::cbrt(atomCount);  // bounds a dilute box's memory
        for (int axis = 0; axis < 3; axis++) {
            reciprocal[axis] = box[(axis + 1) % 3].cross(box[(axis + 2) % 3]) / volume;
            const double fractionalCutoff =
                cutoff * std::sqrt(reciprocal[axis].dot(reciprocal[axis])) + FRACTIONAL_TOLERANCE;
            shape[axis] = std::clamp(CELLS_PER_CUTOFF / fractionalCutoff, 1.0, maxCellCount);
        }
        atomsByCell.resize(size_t(shape[0]) * shape[1] * shape[2]);
    }

    Cell findCell(const Vec3& position) const {
        Cell cell{};
        for (int axis = 0; axis < 3; axis++) {
            const double fraction = position.dot(reciprocal[axis]);
            if (std::isfinite(fraction))
                cell[axis] =
                    std::min<int>((fraction - std::floor(fraction)) * shape[axis], shape[axis] - 1);
        }
        return cell;
    }

    void insertAtom(int atom, const Cell& cell) { atomsByCell[getIndex(cell)].push_back(atom); }

    /** Calls visit(atom) once for each atom in the cells within the cutoff of `center`. */
    template <class Visitor>
    void visitCandidates(const Cell& center, Visitor visit) const {
        Cell begin, end;
        for (int axis = 0; axis < 3; axis++) {
            begin[axis] = center[axis] + CELLS_PER_CUTOFF * (shape[axis] - 1);  // not negative
            end[axis] = begin[axis] + std::min(2 * CELLS_PER_CUTOFF + 1, shape[axis]);
        }
        for (int x = begin[0]; x < end[0]; x++)
            for (int y = begin[1]; y < end[1]; y++)
                for (int z = begin[2]; z < end[2]; z++)
                    for (int atom : atomsByCell[getIndex({x, y, z})]) visit(atom);
    }

private:
    size_t getIndex(const Cell& cell) const {
        return (size_t(cell[0] % shape[0]) * shape[1] + cell[1] % shape[1]) * shape[2] +
               cell[2] % shape[2];
    }

    Vec3 reciprocal[3];
    Cell shape;
    std::vector<std::vector<int>> atomsByCell;
};

/** Whether the box is rectangular and no coordinate wraps to outside OpenMM's voxel grid. */
bool isVoxelHashCorrect(int atomCount, const std::vector<Vec3>& positions, const Vec3* box) {
    if (box[1][0] != 0 || box[2][0] != 0 || box[2][1] != 0) return false;
    for (int atom = 0; atom < atomCount; atom++)
        for (int axis = 0; axis < 3; axis++) {
            const double coordinate = positions[atom][axis],
                         fraction = coordinate / box[axis][axis];
            if (coordinate != 0 && std::abs(fraction - std::rint(fraction)) < FRACTIONAL_TOLERANCE)
                return false;
        }
    return true;
}

/** Has the signature and the contract of OpenMM::computeNeighborListVoxelHash. */
void computeNeighborList(OpenMM::NeighborList& pairs, int atomCount,
                         const std::vector<Vec3>& positions,
                         const std::vector<std::set<int>>& exclusions, const Vec3* box,
                         bool periodic, double maxDistance, double minDistance, bool symmetric) {
    if (!periodic || isVoxelHashCorrect(atomCount, positions, box))
        return OpenMM::computeNeighborListVoxelHash(pairs, atomCount, positions, exclusions, box,
                                                    periodic, maxDistance, minDistance, symmetric);
    pairs.clear();
    CellGrid grid(box, maxDistance, atomCount);
    for (int i = 0; i < atomCount; i++) {
        const CellGrid::Cell cell = grid.findCell(positions[i]);
        grid.visitCandidates(cell, [&](int j) {
            const Vec3 delta = computeMinimumImage(positions[j] - positions[i], box);
            const double squaredDistance = delta.dot(delta);
            if (squaredDistance > maxDistance * maxDistance ||
                squaredDistance < minDistance * minDistance || exclusions[i].count(j))
                return;
            pairs.emplace_back(i, j);
            if (symmetric) pairs.emplace_back(j, i);
        });
        grid.insertAtom(i, cell);
    }
}

}  // namespace

bool installPeriodicNeighborList() {
    decltype(&OpenMM::computeNeighborListVoxelHash) const replacement = computeNeighborList;
    return redirectOpenMMFunction(reinterpret_cast<void*>(&OpenMM::computeNeighborListVoxelHash),
                                  reinterpret_cast<void*>(replacement));
}

}  // namespace doob
