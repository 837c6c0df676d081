#pragma once

#include <cstdint>
#include <optional>

#include "BoundControl.h"
#include "Thermostats.h"
#include "openmm/KernelImpl.h"
#include "openmm/System.h"

namespace OpenMM {
class ContextImpl;
}

namespace doob {

/** The key and the counter of an integrator's counter-based random number stream. */
struct RandomStreamState {
    uint64_t seed = 0, stepIndex = 0;
    uint32_t pathIndex = 0;  ///< the index of the batch path that uses the same noise
    uint32_t stream = 0;     ///< that path's stream; PATH_NOISE_STREAM by default
};

struct StepSettings {
    HeatBath bath;
    double constraintTolerance;
    RandomStreamState noise;
    /** The elapsed fraction of the path's duration, or nullopt in unbiased dynamics. */
    std::optional<double> progress;

    int getPathStepIndex(const FeedbackTables& law) const {
        return std::lround(*progress * law.stepCount);
    }
};

/** The sums over the controlled steps of a path. */
struct PathStatistics {
    double logWeight = 0;
    double controlCost = 0;  ///< Σ c²/2, in nats
};

/** The kernel that each platform implements to take one DoobIntegrator step. */
class IntegrateDoobStepKernel : public OpenMM::KernelImpl {
public:
    static std::string Name() { return "IntegrateDoobStep"; }
    using KernelImpl::KernelImpl;

    /** `boundControl` must outlive the kernel. */
    virtual void initialize(const OpenMM::System& system, const BoundControl& boundControl) = 0;
    virtual void setPath(int channel, std::vector<GuideTerm> terms) = 0;
    /** Stores the current forces as the next step's control. The guide terms are added to them. */
    virtual void readControlForces(OpenMM::ContextImpl& context) = 0;
    /**
     * Takes one step and advances the Context's time. The forces must be current, except on a
     * Gaussian path.
     */
    virtual void execute(OpenMM::ContextImpl& context, const StepSettings& settings) = 0;
    /**
     * Returns and resets the accumulated statistics. On a device, it waits for the queued steps,
     * which execute() does not.
     */
    virtual PathStatistics flushStatistics() = 0;
    /** Returns the kinetic energy, in kJ/mol. */
    virtual double computeKineticEnergy(OpenMM::ContextImpl& context) = 0;
};

}  // namespace doob
