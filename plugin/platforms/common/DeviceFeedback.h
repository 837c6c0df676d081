// The device arrays of a linear feedback law, and the launch of beginFeedbackStep.
#pragma once

#include <map>

#include "BoundControl.h"
#include "openmm/common/ComputeContext.h"

namespace doob {

/** The caller must hold a ContextSelector during every call. */
class DeviceFeedback {
public:
    DeviceFeedback(OpenMM::ComputeContext& cc, const BoundControl& boundControl);

    /** Adds the preprocessor definitions that the kernel is compiled with. */
    void addDefines(std::map<std::string, std::string>& defines) const;
    /** Stores beginFeedbackStep and appends its arguments after the first `stateArgumentCount`. */
    void bindKernel(OpenMM::ComputeKernel kernel, int stateArgumentCount);
    void setChannel(int channel);
    void execute(int step);

private:
    OpenMM::ComputeContext& cc;
    const BoundControl& boundControl;
    OpenMM::ComputeKernel kernel;
    int stepArgumentIndex = 0, threadCount = 0, channel = -1;
    OpenMM::ComputeArray particleToAtom, knots, rows, means, state;
};

}  // namespace doob
