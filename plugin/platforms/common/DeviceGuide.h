// The device arrays of a guide, and the launch of beginGuidedStep.
#pragma once

#include <map>

#include "BoundControl.h"
#include "openmm/common/ComputeContext.h"

namespace doob {

/** Sets an argument of type double4 or float4. */
inline void setVectorArgument(OpenMM::ComputeKernel& kernel, int index, OpenMM::mm_double4 v,
                              bool isDouble) {
    if (isDouble)
        kernel->setArg(index, v);
    else
        kernel->setArg(index, OpenMM::mm_float4(v.x, v.y, v.z, v.w));
}

/** The caller must hold a ContextSelector during every call. */
class DeviceGuide {
public:
    DeviceGuide(OpenMM::ComputeContext& cc, const BoundControl& boundControl);

    /** Adds the preprocessor definitions that the kernel is compiled with. */
    void addDefines(std::map<std::string, std::string>& defines) const;
    /** Stores beginGuidedStep and appends its arguments after the first `stateArgumentCount`. */
    void bindKernel(OpenMM::ComputeKernel kernel, int stateArgumentCount);
    void setPath(int channel, std::vector<GuideTerm> terms);
    void execute(double progress);

private:
    void updateSlotIndices();

    OpenMM::ComputeContext& cc;
    const BoundControl& boundControl;
    const Guide<double> metadata;
    const int realSize;
    OpenMM::ComputeKernel kernel;
    int firstArgumentIndex = 0, blockSize = 0, threadCount = 0, channel = -1;
    /** The host copy of `guidedIndices`: (slot, particle) for each guided atom of each term. */
    std::vector<OpenMM::mm_int2> hostGuidedIndices;
    OpenMM::ComputeArray guidedIndices, gainKnots, groupEnds, masses, schedule, ancestors,
        scratchVectors, scratchScalars;
};

}  // namespace doob
