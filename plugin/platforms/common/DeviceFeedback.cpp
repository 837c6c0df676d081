#include "DeviceFeedback.h"

#include <algorithm>

using namespace OpenMM;

namespace doob {

constexpr int WARP_SIZE = 32, MAX_BLOCK_SIZE = 256;

DeviceFeedback::DeviceFeedback(ComputeContext& cc, const BoundControl& boundControl)
    : cc(cc), boundControl(boundControl) {
    const FeedbackTables& firstChannel = boundControl.getFeedback(0);
    const int realSize = cc.getUseDoublePrecision() ? sizeof(double) : sizeof(float);
    std::vector<int> atomIndices(cc.getNumAtoms(), -1);
    for (size_t k = 0; k < boundControl.control.guidedAtoms.size(); k++)
        atomIndices[boundControl.particles[boundControl.control.guidedAtoms[k]]] = k;
    particleToAtom.initialize<int>(cc, atomIndices.size(), "doobParticleToAtom");
    particleToAtom.upload(atomIndices);
    knots.initialize<int>(cc, firstChannel.knots.size(), "doobKnots");
    knots.upload(firstChannel.knots);
    rows.initialize<float>(cc, firstChannel.rows.size(), "doobRows");
    means.initialize(cc, firstChannel.means.size(), realSize, "doobMeans");
    state.initialize(cc, 3 * firstChannel.getCoordinateCount(), realSize, "doobState");
}

void DeviceFeedback::addDefines(std::map<std::string, std::string>& defines) const {
    const Feedback<double> law = boundControl.getFeedback(0).getView<double>(nullptr);
    std::string& parameters = defines["FEEDBACK_PARAMETERS"];
    for (int size :
         {law.coordinateCount, law.dimensionCount, law.blockSize, law.order, law.inputCount,
          law.outputCount, law.knotCount, law.segmentCount, law.stepCount})
        parameters += std::to_string(size) + ", ";
    parameters += cc.doubleToString(law.duration) + ", " + cc.doubleToString(law.accelerationScale);
    defines["HAS_CONTROL_FORCES"] = std::to_string(boundControl.source.hasForceGroup());
    if (boundControl.isGaussian()) defines["GAUSSIAN"] = "1";
}

void DeviceFeedback::bindKernel(ComputeKernel feedbackStep, int stateArgumentCount) {
    kernel = feedbackStep;
    stepArgumentIndex = stateArgumentCount;
    kernel->addArg(0);
    for (ComputeArray* array : {&particleToAtom, &knots, &rows, &means, &state})
        kernel->addArg(*array);
    threadCount = std::min({(cc.getNumAtoms() + WARP_SIZE - 1) / WARP_SIZE * WARP_SIZE,
                            MAX_BLOCK_SIZE, kernel->getMaxBlockSize()});
}

void DeviceFeedback::setChannel(int newChannel) {
    if (newChannel == channel) return;
    rows.upload(boundControl.getFeedback(newChannel).rows);
    means.upload(boundControl.getFeedback(newChannel).means, true);
    channel = newChannel;
}

void DeviceFeedback::execute(int step) {
    kernel->setArg(stepArgumentIndex, step);
    kernel->execute(threadCount, threadCount);
}

}  // namespace doob
