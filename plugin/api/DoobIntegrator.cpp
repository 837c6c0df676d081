#include "DoobIntegrator.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <set>

#include "Errors.h"
#include "Kernels.h"
#include "NumberFormat.h"
#include "SimTKOpenMMRealType.h"
#include "SystemCompatibility.h"
#include "openmm/CompoundIntegrator.h"
#include "openmm/Context.h"
#include "openmm/internal/ContextImpl.h"
#include "openmm/internal/OSRngSeed.h"

namespace doob {

namespace {

/** The tolerance for rounding error in the path time, as a fraction of the step size. */
constexpr double STEP_ROUNDING_TOLERANCE = 1e-4;

using ScalarStep = Step<double, double>;

ScalarStep::Matrix getBoxMatrix(OpenMM::ContextImpl& context) {
    OpenMM::Vec3 box[3];
    context.getPeriodicBoxVectors(box[0], box[1], box[2]);
    return {Vec<double>::from(&box[0][0]), Vec<double>::from(&box[1][0]),
            Vec<double>::from(&box[2][0])};
}

void setParameterIfDefined(OpenMM::ContextImpl& context, const char* parameter, double value) {
    if (context.getParameters().count(parameter)) context.setParameter(parameter, value);
}

}  // namespace

DoobIntegrator::DoobIntegrator(Control control, std::vector<int> particles, double temperature,
                               double friction, double stepSize)
    : control(std::move(control)), requestedParticles(std::move(particles)) {
    this->control.validate();
    const std::set<int> uniqueParticles(requestedParticles.begin(), requestedParticles.end());
    if (!uniqueParticles.empty() &&
        (uniqueParticles.size() != requestedParticles.size() || *uniqueParticles.begin() < 0 ||
         uniqueParticles.size() != this->control.solute.atoms.size()))
        throwError(
            "atoms must list a distinct non-negative particle index for each of the model's " +
            formatNumber(this->control.solute.atoms.size()) + " atoms, got [" +
            formatNumbers(requestedParticles) + "]");
    setTemperature(temperature);
    setFriction(friction);
    DoobIntegrator::setStepSize(stepSize);
    setConstraintTolerance(CONSTRAINT_TOLERANCE);
}

const BoundControl& DoobIntegrator::getBoundControl() const {
    requireContext();
    return *boundControl;
}

void DoobIntegrator::setControlSource(ControlSource newSource) {
    require(context == nullptr, "set the control before making a Simulation or a Context");
    if (newSource.forceGroup < -1 || newSource.forceGroup > 31)
        throwError("the control's force group must be between 0 and 31, got " +
                   formatNumber(newSource.forceGroup));
    if (newSource.hasForceGroup() && !newSource.containsGuide && control.isGaussian())
        throwError("a Gaussian path does not support a custom control, got force group " +
                   formatNumber(newSource.forceGroup));
    source = newSource;
}

int DoobIntegrator::getIntegrationForceGroups() const {
    return Integrator::getIntegrationForceGroups() & ~source.getForceGroupMask();
}

void DoobIntegrator::setTemperature(double newTemperature) {
    if (!(newTemperature >= 0 && std::isfinite(newTemperature)))
        throwError("temperature must be finite and non-negative, got " +
                   formatNumber(newTemperature) + " K");
    temperature = newTemperature;
}

void DoobIntegrator::setFriction(double newFriction) {
    if (!(newFriction >= 0 && std::isfinite(newFriction)))
        throwError("friction must be finite and non-negative, got " + formatNumber(newFriction) +
                   " /ps");
    require(newFriction > 0 || control.order == 2,
            "friction must be positive for Brownian dynamics, got 0");
    friction = newFriction;
}

void DoobIntegrator::setStepSize(double stepSize) {
    if (!(stepSize > 0 && std::isfinite(stepSize)))
        throwError("stepSize must be positive and finite, got " + formatNumber(stepSize) + " ps");
    Integrator::setStepSize(stepSize);
}

int DoobIntegrator::getNumChannels() const { return std::max<int>(1, control.channels.size()); }

PathStatistics DoobIntegrator::getPathStatistics() const {
    if (control.isGaussian()) return {NAN, NAN};
    if (hasPendingStatistics) {
        const PathStatistics pending = getStepKernel().flushStatistics();
        path.statistics.logWeight += pending.logWeight;
        path.statistics.controlCost += pending.controlCost;
        hasPendingStatistics = false;
    }
    return path.statistics;
}

int DoobIntegrator::computeStepCount(double time) const {
    return std::clamp(std::ceil(time / getStepSize() - STEP_ROUNDING_TOLERANCE), 0.0,
                      double(INT_MAX));
}

int DoobIntegrator::getPathSteps() const { return computeStepCount(control.duration); }

int DoobIntegrator::getStepsLeft() const {
    return path.channel < 0 ? 0 : computeStepCount(control.duration - path.time);
}

void DoobIntegrator::startPath(int channel, const std::vector<int>& permutedAtoms) {
    requireContext();
    validatePathSettings();
    require(control.hasGuide() || source.hasForceGroup(),
            "an integrator without a model requires a control: call add_torch_force or "
            "setControlForceGroup");
    if (boundControl->periodic && control.usesAlignment) {
        const ScalarStep::Matrix box = getBoxMatrix(*context);
        const double minBoxWidth = std::min({box.x.x, box.y.y, box.z.z});
        if (2 * control.maxEdgeLength > minBoxWidth)
            throwError("the model's molecules separate by " +
                       std::to_string(control.maxEdgeLength) +
                       " nm, which is over half of the periodic box width of " +
                       std::to_string(minBoxWidth) + " nm");
    }
    setPathState({channel == -1 ? sampleChannel() : channel, 0, {}, permutedAtoms});
    if (control.isGaussian()) sampleInitialState();
}

void DoobIntegrator::sampleInitialState() {
    const FeedbackTables& tables = boundControl->getFeedback(path.channel);
    const Feedback<double> law = tables.getView(tables.means.data());
    std::vector<OpenMM::Vec3> state[2], normals(boundControl->particles.size());
    context->getPositions(state[0]);
    state[1].resize(normals.size());
    for (int derivativeOrder = 0; derivativeOrder < law.order; derivativeOrder++) {
        getKernels().generateNoise({noise.seed, INITIAL_STATE_STREAM + derivativeOrder}, 0,
                                   noise.stepIndex, 3 * normals.size(), &normals[0][0]);
        for (int i = 0; i < law.coordinateCount; i++) {
            const int particle =
                boundControl->particles[control.guidedAtoms[i / law.dimensionCount]];
            const int axis = i % law.dimensionCount;
            double mean[2];
            ScalarStep::evaluateMeanPath(law, 0, i, mean);
            state[derivativeOrder][particle][axis] =
                mean[derivativeOrder] +
                tables.initialStdDevs[derivativeOrder * law.coordinateCount + i] *
                    normals[particle][axis];
        }
    }
    context->setPositions(state[0]);
    context->setVelocities(state[1]);
    context->computeVirtualSites();
}

void DoobIntegrator::setPathState(PathState state) {
    if (state.channel != -1) {
        if (state.channel < 0 || state.channel >= getNumChannels())
            throwError("channel must be between 0 and " + formatNumber(getNumChannels() - 1) +
                       ", got " + formatNumber(state.channel));
        if (!(state.time >= 0))
            throwError("the path time must be non-negative, got " + formatNumber(state.time) +
                       " ps");
        require(std::is_permutation(state.permutedAtoms.begin(), state.permutedAtoms.end(),
                                    control.guidedAtoms.begin(), control.guidedAtoms.end()),
                "the path belongs to another model: its atoms are not a permutation of this "
                "model's guided atoms");
        getStepKernel().setPath(state.channel,
                                boundControl->createGuideTerms(state.channel, state.permutedAtoms));
    }
    getPathStatistics();  // resets the kernel's accumulators
    path = std::move(state);
}

int DoobIntegrator::sampleChannel() const {
    double normal, totalWeight = 0;
    getKernels().generateNoise({noise.seed, CHANNEL_NOISE_STREAM}, 0, noise.stepIndex, 1, &normal);
    for (const auto& channel : control.channels) totalWeight += channel.weight;
    double remainingWeight = totalWeight * std::erfc(normal / std::sqrt(2.0)) / 2;
    for (size_t i = 0; i < control.channels.size(); i++)
        if ((remainingWeight -= control.channels[i].weight) < 0) return i;
    return 0;
}

std::vector<Vec<double>> DoobIntegrator::getUnwrappedSolutePositions(
    const std::vector<int>& ancestors, const std::vector<double>& targets) const {
    requireContext();
    std::vector<OpenMM::Vec3> systemPositions;
    context->getPositions(systemPositions);
    std::vector<Vec<double>> x;
    for (int particle : boundControl->particles)
        x.push_back(Vec<double>::from(&systemPositions[particle][0]));
    if (boundControl->periodic) {
        std::vector<Vec<double>> shifts(2 * x.size());
        ScalarStep::unwrapPositions(control.usesAlignment, getBoxMatrix(*context), ancestors.data(),
                                    ancestors.size() / x.size(), targets.data(), x.size(), x.data(),
                                    shifts.data());
    }
    return x;
}

void DoobIntegrator::setSolutePositions(const std::vector<std::array<double, 3>>& positions) {
    requireContext();
    validatePathSettings();
    std::vector<OpenMM::Vec3> systemPositions(context->getSystem().getNumParticles());
    for (size_t i = 0; i < positions.size(); i++)
        systemPositions[boundControl->particles.at(i)] = {positions[i][0], positions[i][1],
                                                          positions[i][2]};
    context->setPositions(systemPositions);
}

void DoobIntegrator::emulateBatchPath(uint64_t seed, uint32_t stream, uint32_t pathIndex,
                                      uint64_t stepOffset, bool tracksMaxEnergy) {
    noise = {seed, stepOffset, pathIndex, stream};
    maxEnergy = tracksMaxEnergy ? std::optional<double>(-INFINITY) : std::nullopt;
}

void DoobIntegrator::step(int steps) {
    requireContext();
    if (getStepsLeft() > 0) validatePathSettings();
    const HeatBath bath(control.order, BOLTZ * temperature, friction, getStepSize());
    for (int i = 0; i < steps; i++) {
        StepSettings settings{bath, getConstraintTolerance(), noise, {}};
        if (getStepsLeft() > 0) settings.progress = path.time / control.duration;
        const bool usesSystemForces = !(settings.progress && control.isGaussian());
        if (usesSystemForces) context->updateContextState();
        if (settings.progress && source.hasForceGroup()) computeControlForces();
        if (usesSystemForces) {
            const double energy = context->calcForcesAndEnergy(true, maxEnergy.has_value(),
                                                               getIntegrationForceGroups());
            if (maxEnergy && !(energy < *maxEnergy)) maxEnergy = energy;
        }
        getStepKernel().execute(*context, settings);
        noise.stepIndex++;
        if (settings.progress) {
            path.time += bath.stepSize;
            hasPendingStatistics = true;
        }
    }
}

// TIME_PARAMETER holds the path time only during this call. Otherwise it is -1, which disables the
// control forces for every other caller.
void DoobIntegrator::computeControlForces() {
    setParameterIfDefined(*context, CHANNEL_PARAMETER, path.channel);
    setParameterIfDefined(*context, TIME_PARAMETER, path.time);
    try {
        context->calcForcesAndEnergy(true, false, source.getForceGroupMask());
    } catch (...) {
        setParameterIfDefined(*context, TIME_PARAMETER, -1);
        throw;
    }
    setParameterIfDefined(*context, TIME_PARAMETER, -1);
    getStepKernel().readControlForces(*context);
}

void DoobIntegrator::requireContext() const {
    require(context != nullptr, "make a Simulation or a Context with this integrator first");
}

void DoobIntegrator::validatePathSettings() const {
    if (boundControl->hasFeedback()) {
        const double trainingStepSize = control.duration / boundControl->getFeedback(0).stepCount;
        if (std::abs(getStepSize() / trainingStepSize - 1) > 1e-9)
            throwError("this model's paths require the training step size of " +
                       formatNumber(float(trainingStepSize)) + " ps, got " +
                       formatNumber(getStepSize()) + " ps");
    }
    if (!control.isGaussian() && !(temperature > 0 && friction > 0))
        throwError(
            "a path requires a positive temperature and friction, because the control shifts the "
            "thermostat noise; got " +
            formatNumber(temperature) + " K and " + formatNumber(friction) + " /ps");
}

void DoobIntegrator::initialize(OpenMM::ContextImpl& contextRef) {
    require(context == nullptr || &contextRef.getOwner() == owner,
            "this integrator is already bound to a Context");
    const OpenMM::System& system = contextRef.getSystem();
    if (const auto conflict = findIntegratorConflict(system)) throwError(*conflict);
    if (contextRef.getPlatform().getName() == "Reference") validateReferenceNeighborList(system);
    boundControl = std::make_unique<BoundControl>(control, source, system, requestedParticles);
    if (source.containsGuide && !contextRef.getParameters().count(TIME_PARAMETER))
        throwError(std::string("the System has no global parameter ") + TIME_PARAMETER +
                   ": use the System that was passed to add_torch_force");
    kernel = contextRef.getPlatform().createKernel(IntegrateDoobStepKernel::Name(), contextRef);
    getStepKernel().initialize(system, *boundControl);
    auto* compound = dynamic_cast<OpenMM::CompoundIntegrator*>(&contextRef.getIntegrator());
    for (int i = 0; compound && i < compound->getNumIntegrators(); i++) {
        // The other integrators must exclude the control forces too.
        Integrator& member = compound->getIntegrator(i);
        member.setIntegrationForceGroups(member.getIntegrationForceGroups() &
                                         ~source.getForceGroupMask());
    }
    context = &contextRef;
    owner = &contextRef.getOwner();
    path = {};
    noise = {uint32_t(randomNumberSeed), 0};
    if (randomNumberSeed == 0) noise.seed = uint64_t(osrngseed()) << 32 | uint32_t(osrngseed());
}

void DoobIntegrator::cleanup() {
    try {
        getPathStatistics();
    } catch (const OpenMM::OpenMMException&) {
        // A destructor calls cleanup(), so the error from a lost device must not propagate.
        path.statistics = {NAN, NAN};
        hasPendingStatistics = false;
    }
    kernel = OpenMM::Kernel();
}

std::vector<std::string> DoobIntegrator::getKernelNames() {
    return {IntegrateDoobStepKernel::Name()};
}

double DoobIntegrator::computeKineticEnergy() {
    return getStepKernel().computeKineticEnergy(*context);
}

}  // namespace doob
