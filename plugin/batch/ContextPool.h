// The forces that are not fused, evaluated by one OpenMM Context per thread.
#pragma once

#include <mutex>
#include <vector>

#include "openmm/Context.h"

namespace doob {

class ContextPool {
public:
    /** The Contexts share one System, and must outlive the pool. */
    explicit ContextPool(std::vector<OpenMM::Context*> contexts);

    int getContextCount() const { return int(contexts_.size()); }

    /** The caller must hold this mutex while it uses the Contexts. */
    std::mutex& getMutex() { return mutex_; }

    /**
     * Adds the forces of one configuration and returns its energy. Consecutive coordinates are
     * `stride` elements apart. Virtual site positions are computed from the parent atoms, which
     * receive their forces, and are written to `sitePositions` unless it is null. Non-finite
     * positions give NaN.
     */
    template <class S>
    double addForces(int worker, const S* positions, int stride, S* forces,
                     S* sitePositions = nullptr);

private:
    std::vector<OpenMM::Context*> contexts_;
    std::vector<int> virtualSites_;
    int atomCount_;
    bool isPeriodicOnCpu_;
    std::mutex mutex_;
};

}  // namespace doob
