#include "CommonDoobKernel.h"

#include "Kernels.h"
#include "openmm/common/ContextSelector.h"

using namespace OpenMM;

namespace doob {

namespace {

/** The indices of the per-step arguments in STATE_PARAMETERS, and its total argument count. */
enum ArgumentIndex { BATH, COUNTER, NOISE_ADDRESS, IS_CONTROLLED, STATE_ARGUMENT_COUNT = 13 };

/** The number of (log weight, control cost) accumulators. Using several reduces contention. */
constexpr int ACCUMULATOR_COUNT = 32;

}  // namespace

void CommonDoobKernel::initialize(const System& system, const BoundControl& boundControl) {
    cc.initializeContexts();
    ContextSelector selector(cc);
    const int paddedAtomCount = cc.getPaddedNumAtoms();
    this->boundControl = &boundControl;
    hasConstraints = system.getNumConstraints() > 0;
    unconstrainedDelta.initialize(cc, paddedAtomCount, cc.getVelm().getElementSize(),
                                  "doobUnconstrainedDelta");
    control.initialize(cc, paddedAtomCount, cc.getPosq().getElementSize(), "doobControl");
    accumulators.initialize<long long>(cc, 2 * ACCUMULATOR_COUNT + 1, "doobAccumulators");
    cc.clearBuffer(accumulators);
    std::map<std::string, std::string> defines{
        {"NUM_ATOMS", std::to_string(cc.getNumAtoms())},
        {"PADDED_NUM_ATOMS", std::to_string(paddedAtomCount)},
        {"ACCUMULATOR_COUNT", std::to_string(ACCUMULATOR_COUNT)},
        {"ORDER", std::to_string(boundControl.control.order)},
        {"REDUCTION_WIDTH", "1"},
        {"NUM_GUIDED_ATOMS", "0"}};
    if (hasConstraints) defines["HAS_CONSTRAINTS"] = "1";
    std::vector<mm_double4> initialControl(paddedAtomCount, mm_double4(0, 0, 0, 0));
    if (!boundControl.guides.empty()) {
        guide = std::make_unique<DeviceGuide>(cc, boundControl);
        guide->addDefines(defines);
        for (int atom : boundControl.control.guidedAtoms)
            initialControl[boundControl.particles[atom]].w = 1;
    }
    if (boundControl.hasFeedback()) {
        feedback = std::make_unique<DeviceFeedback>(cc, boundControl);
        feedback->addDefines(defines);
    }
    control.upload(initialControl, true);

    const ComputeProgram program = cc.compileProgram(KERNEL_SOURCE, defines);
    beginStepKernel = createKernel(program, "beginStep");
    applyThermostatKernel = createKernel(program, "applyThermostat");
    updatePositionsKernel = createKernel(program, "updatePositions");
    readControlForcesKernel = createKernel(program, "readControlForces");
    if (guide) {
        beginControlledStepKernel = createKernel(program, "beginGuidedStep");
        guide->bindKernel(beginControlledStepKernel, STATE_ARGUMENT_COUNT);
    }
    if (feedback) {
        beginControlledStepKernel = createKernel(program, "beginFeedbackStep");
        feedback->bindKernel(beginControlledStepKernel, STATE_ARGUMENT_COUNT);
    }
}

ComputeKernel CommonDoobKernel::createKernel(const ComputeProgram& program, const char* name) {
    ComputeKernel kernel = program->createKernel(name);
    for (int i = BATH; i <= IS_CONTROLLED; i++) kernel->addArg();
    ArrayInterface* arrays[STATE_ARGUMENT_COUNT - IS_CONTROLLED - 1] = {
        &cc.getPosq(),
        cc.getUseMixedPrecision() ? &cc.getPosqCorrection() : &cc.getPosq(),
        &cc.getVelm(),
        &cc.getLongForceBuffer(),
        &cc.getAtomIndexArray(),
        &cc.getIntegrationUtilities().getPosDelta(),
        &unconstrainedDelta,
        &control,
        &accumulators};
    for (ArrayInterface* array : arrays) kernel->addArg(*array);
    setStepArguments(kernel, {HeatBath(2, 0, 0, 1), 0, {}, {}});
    return kernel;
}

void CommonDoobKernel::setStepArguments(ComputeKernel& kernel, const StepSettings& settings) const {
    const HeatBath& bath = settings.bath;
    const RandomStreamState& noise = settings.noise;
    setVectorArgument(kernel, BATH,
                      {bath.stepSize, bath.damping, bath.noiseVariance, 1 / bath.stepSize},
                      isMixedTypeDouble());
    kernel->setArg(COUNTER,
                   mm_int4(noise.seed, noise.seed >> 32, noise.stepIndex, noise.stepIndex >> 32));
    kernel->setArg(NOISE_ADDRESS, mm_int2(noise.pathIndex, noise.stream));
    kernel->setArg(IS_CONTROLLED, int(settings.progress.has_value()));
}

void CommonDoobKernel::setPath(int channel, std::vector<GuideTerm> terms) {
    ContextSelector selector(cc);
    if (guide) guide->setPath(channel, std::move(terms));
    if (feedback) feedback->setChannel(channel);
}

void CommonDoobKernel::readControlForces(ContextImpl&) {
    ContextSelector selector(cc);
    readControlForcesKernel->execute(cc.getNumAtoms());
}

void CommonDoobKernel::execute(ContextImpl&, const StepSettings& settings) {
    ContextSelector selector(cc);
    IntegrationUtilities& integration = cc.getIntegrationUtilities();
    integration.setNextStepSize(settings.bath.stepSize);
    auto launchKernel = [&](ComputeKernel& kernel) {
        setStepArguments(kernel, settings);
        kernel->execute(cc.getNumAtoms());
    };
    if (guide && settings.progress) {
        setStepArguments(beginControlledStepKernel, settings);
        guide->execute(*settings.progress);
    } else if (feedback && settings.progress) {
        setStepArguments(beginControlledStepKernel, settings);
        feedback->execute(settings.getPathStepIndex(boundControl->getFeedback(0)));
    } else {
        launchKernel(beginStepKernel);
    }
    if (hasConstraints && !(settings.progress && boundControl->isGaussian())) {
        if (settings.bath.order == 2)
            integration.applyVelocityConstraints(settings.constraintTolerance);
        launchKernel(applyThermostatKernel);
        integration.applyConstraints(settings.constraintTolerance);
        launchKernel(updatePositionsKernel);
    }
    integration.computeVirtualSites();
    cc.setTime(cc.getTime() + settings.bath.stepSize);
    cc.setStepCount(cc.getStepCount() + 1);
    cc.reorderAtoms();
}

PathStatistics CommonDoobKernel::flushStatistics() {
    ContextSelector selector(cc);
    std::vector<long long> sums;
    accumulators.download(sums);
    cc.clearBuffer(accumulators);
    if (sums.back() != 0) return {NAN, NAN};
    PathStatistics total;
    for (int i = 0; i < ACCUMULATOR_COUNT; i++) {
        total.logWeight += sums[2 * i] * 0x1p-32;
        total.controlCost += sums[2 * i + 1] * 0x1p-32;
    }
    return total;
}

double CommonDoobKernel::computeKineticEnergy(ContextImpl&) {
    return cc.getIntegrationUtilities().computeKineticEnergy(0.0);
}

}  // namespace doob
