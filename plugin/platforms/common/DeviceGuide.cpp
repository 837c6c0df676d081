#include "DeviceGuide.h"

#include <algorithm>

#include "Errors.h"

using namespace OpenMM;

namespace doob {

namespace {

/** The offsets of the per-step arguments that follow STATE_PARAMETERS. */
enum ArgumentIndex { PROGRESS, TERM_COUNT, BOX, FIRST_ARRAY = BOX + 3 };

/** Scratch size: four 3-vectors, which OpenCL pads to 4 reals, and schedule values and rates. */
constexpr int VECTOR_REALS_PER_ATOM = 16, SCALAR_REALS_PER_ATOM = 12;
/** With the 8 KiB reduction buffer, this fits in the 32 KiB of local memory of every device. */
constexpr int MAX_LOCAL_SCRATCH_BYTES = 23 * 1024;

/**
 * The block size is a multiple of this width. It is smaller on a CPU, which runs the threads of a
 * block serially, so idle threads cost time.
 */
int getReductionWidth(const ComputeContext& cc) { return cc.getIsCPU() ? 16 : 64; }
constexpr int MAX_REDUCTION_PASSES = 8;

}  // namespace

DeviceGuide::DeviceGuide(ComputeContext& cc, const BoundControl& boundControl)
    : cc(cc),
      boundControl(boundControl),
      metadata(boundControl.guides[0].getView()),
      realSize(cc.getUseDoublePrecision() ? sizeof(double) : sizeof(float)) {
    const MassWeightedGuide<double>& firstChannel = boundControl.guides[0];
    guidedIndices.initialize<mm_int2>(cc, BoundControl::MAX_GUIDE_TERMS * metadata.atomCount,
                                      "doobGuidedIndices");
    gainKnots.initialize(cc, BoundControl::MAX_GUIDE_TERMS * metadata.gainKnotCount * GAIN_COUNT,
                         realSize, "doobGainKnots");
    schedule.initialize(cc, firstChannel.schedule.size(), realSize, "doobSchedule");
    scratchVectors.initialize(cc, VECTOR_REALS_PER_ATOM * metadata.atomCount, realSize,
                              "doobScratchVectors");
    scratchScalars.initialize(cc, SCALAR_REALS_PER_ATOM * metadata.atomCount, realSize,
                              "doobScratchScalars");
    groupEnds.initialize<int>(cc, metadata.groupCount, "doobGroupEnds");
    groupEnds.upload(firstChannel.groupEnds);
    masses.initialize(cc, metadata.atomCount, realSize, "doobMasses");
    masses.upload(firstChannel.masses, true);
    ancestors.initialize<int>(cc, boundControl.control.ancestors.size(), "doobAncestors");
    ancestors.upload(boundControl.control.ancestors);
}

void DeviceGuide::addDefines(std::map<std::string, std::string>& defines) const {
    defines["NUM_GUIDED_ATOMS"] = std::to_string(metadata.atomCount);
    defines["REDUCTION_WIDTH"] = std::to_string(getReductionWidth(cc));
    defines["NUM_ATOM_GROUPS"] = std::to_string(metadata.groupCount);
    defines["NUM_SEGMENTS"] = std::to_string(metadata.segmentCount);
    defines["NUM_GAIN_KNOTS"] = std::to_string(metadata.gainKnotCount);
    defines["USES_ALIGNMENT"] = std::to_string(metadata.usesAlignment);
    defines["NUM_ANCESTOR_LEVELS"] = std::to_string(boundControl.control.getAncestorLevelCount());
    defines["HAS_CONTROL_FORCES"] = std::to_string(boundControl.source.hasForceGroup());
    defines["DURATION"] = cc.doubleToString(metadata.duration);
    defines["TOTAL_MASS"] = cc.doubleToString(metadata.totalMass);
    if (boundControl.periodic) defines["PERIODIC"] = "1";
    if ((VECTOR_REALS_PER_ATOM + SCALAR_REALS_PER_ATOM) * realSize * metadata.atomCount <=
        MAX_LOCAL_SCRATCH_BYTES)
        defines["USE_LOCAL_SCRATCH"] = "1";
}

void DeviceGuide::bindKernel(ComputeKernel guidedStep, int stateArgumentCount) {
    kernel = guidedStep;
    firstArgumentIndex = stateArgumentCount;
    for (int i = 0; i < FIRST_ARRAY; i++) kernel->addArg();
    for (ComputeArray* array : {&guidedIndices, &gainKnots, &groupEnds, &masses, &schedule,
                                &ancestors, &scratchVectors, &scratchScalars})
        kernel->addArg(*array);
    const int reductionWidth = getReductionWidth(cc);
    blockSize = reductionWidth *
                std::min({(metadata.atomCount + reductionWidth - 1) / reductionWidth,
                          MAX_REDUCTION_PASSES, kernel->getMaxBlockSize() / reductionWidth});
    if (blockSize <= 0)
        throwError("the device's maximum thread block size is " +
                   std::to_string(kernel->getMaxBlockSize()) + ", expected at least " +
                   std::to_string(reductionWidth));
    // The guide gets a dedicated block. For a small System on a CPU, one block does all the work,
    // because waking a second core takes longer than integrating the other atoms.
    threadCount = blockSize + (cc.getIsCPU() && cc.getNumAtoms() < 1000 ? 0 : cc.getNumAtoms());
}

void DeviceGuide::setPath(int newChannel, std::vector<GuideTerm> pathTerms) {
    if (newChannel != channel) schedule.upload(boundControl.guides[newChannel].schedule, true);
    channel = newChannel;
    std::vector<double> gains;
    hostGuidedIndices.clear();
    for (const GuideTerm& term : pathTerms) {
        gains.insert(gains.end(), term.gains.begin(), term.gains.end());
        for (int particle : term.particles) hostGuidedIndices.emplace_back(-1, particle);
    }
    gains.resize(gainKnots.getSize());
    gainKnots.upload(gains, true);
}

// Comparing the indices on every step takes nanoseconds and detects every kind of atom reordering.
void DeviceGuide::updateSlotIndices() {
    const std::vector<int>& particles = cc.getAtomIndex();
    auto isCurrent = [&](mm_int2 entry) { return entry.x >= 0 && particles[entry.x] == entry.y; };
    if (std::all_of(hostGuidedIndices.begin(), hostGuidedIndices.end(), isCurrent)) return;
    std::vector<int> slots(cc.getNumAtoms());
    for (size_t slot = 0; slot < slots.size(); slot++) slots[particles[slot]] = slot;
    for (mm_int2& entry : hostGuidedIndices) entry.x = slots[entry.y];
    guidedIndices.uploadSubArray(hostGuidedIndices.data(), 0, hostGuidedIndices.size());
}

void DeviceGuide::execute(double progress) {
    updateSlotIndices();
    const bool isDouble = cc.getUseDoublePrecision();
    if (isDouble)
        kernel->setArg(firstArgumentIndex + PROGRESS, progress);
    else
        kernel->setArg(firstArgumentIndex + PROGRESS, float(progress));
    kernel->setArg(firstArgumentIndex + TERM_COUNT,
                   int(hostGuidedIndices.size()) / metadata.atomCount);
    Vec3 box[3];
    cc.getPeriodicBoxVectors(box[0], box[1], box[2]);
    for (int i = 0; i < 3; i++)
        setVectorArgument(kernel, firstArgumentIndex + BOX + i,
                          {box[i][0], box[i][1], box[i][2], 0}, isDouble);
    kernel->execute(threadCount, blockSize);
}

}  // namespace doob
