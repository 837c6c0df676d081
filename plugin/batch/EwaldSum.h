// A NonbondedForce with PME in single precision, one configuration at a time.
#pragma once

#include "NeighborList.h"

namespace doob {

/** Constant PME data, shared by all threads. */
struct PeriodicForce {
    explicit PeriodicForce(const EwaldTables& ewald);

    const EwaldTables ewald;
    std::vector<std::vector<int>> exclusions;
    Mesh mesh{};  ///< without the per-thread buffers
    std::vector<float> hartleyBasis;
};

/** Per-thread PME buffers and neighbor lists. */
class EwaldSum {
public:
    /** @param pathCount  paths whose neighbor lists persist; 0 for independent configurations */
    EwaldSum(const PeriodicForce& force, int pathCount);

    /** Like ContextPool::addForces, using the neighbor list of path `pathIndex`. */
    template <class S>
    double addForces(int pathIndex, const S* positions, int stride, S* forces);

private:
    const PeriodicForce& force;
    std::vector<NeighborList> neighborLists;
    std::vector<Vec<float>> x, f;
    std::vector<float> grids, splines;
};

}  // namespace doob
