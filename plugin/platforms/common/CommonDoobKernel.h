// DoobIntegrator's step on OpenMM's common compute layer: CUDA, OpenCL and HIP.
#pragma once

#include <memory>

#include "DeviceFeedback.h"
#include "DeviceGuide.h"
#include "DoobKernels.h"

namespace doob {

/** The source of cuda/integrator/Kernels.h, with its includes expanded. */
extern const char* const KERNEL_SOURCE;

class CommonDoobKernel : public IntegrateDoobStepKernel {
public:
    CommonDoobKernel(std::string name, const OpenMM::Platform& platform, OpenMM::ComputeContext& cc)
        : IntegrateDoobStepKernel(std::move(name), platform), cc(cc) {}

    void initialize(const OpenMM::System& system, const BoundControl& boundControl) override;
    void setPath(int channel, std::vector<GuideTerm> terms) override;
    void readControlForces(OpenMM::ContextImpl& context) override;
    void execute(OpenMM::ContextImpl& context, const StepSettings& settings) override;
    PathStatistics flushStatistics() override;
    double computeKineticEnergy(OpenMM::ContextImpl& context) override;

private:
    OpenMM::ComputeKernel createKernel(const OpenMM::ComputeProgram& program, const char* name);
    void setStepArguments(OpenMM::ComputeKernel& kernel, const StepSettings& settings) const;
    bool isMixedTypeDouble() const {
        return cc.getUseDoublePrecision() || cc.getUseMixedPrecision();
    }

    OpenMM::ComputeContext& cc;
    const BoundControl* boundControl = nullptr;
    bool hasConstraints = false;
    OpenMM::ComputeArray unconstrainedDelta, control, accumulators;
    OpenMM::ComputeKernel beginStepKernel, beginControlledStepKernel, applyThermostatKernel,
        updatePositionsKernel, readControlForcesKernel;
    /** At most one of `guide` and `feedback` is set. Both are null for a custom control. */
    std::unique_ptr<DeviceGuide> guide;
    std::unique_ptr<DeviceFeedback> feedback;
};

}  // namespace doob
