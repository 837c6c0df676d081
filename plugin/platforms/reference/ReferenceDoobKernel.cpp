// DoobIntegrator's kernel for the Reference and CPU platforms, which share their state arrays.
#include <utility>

#include "DoobIntegrator.h"
#include "Kernels.h"
#include "ReferencePlatform.h"
#include "openmm/KernelFactory.h"
#include "openmm/internal/ContextImpl.h"

using OpenMM::ContextImpl;
using OpenMM::ReferencePlatform;
using OpenMM::Vec3;

namespace doob {

namespace {

Vec<double> fromOpenMM(const Vec3& v) { return {v[0], v[1], v[2]}; }
Vec3 toOpenMM(const Vec<double>& v) { return {v.x, v.y, v.z}; }

ReferencePlatform::PlatformData& getPlatformData(ContextImpl& context) {
    return *static_cast<ReferencePlatform::PlatformData*>(context.getPlatformData());
}

class ReferenceDoobKernel : public IntegrateDoobStepKernel, Step<double, double> {
public:
    using IntegrateDoobStepKernel::IntegrateDoobStepKernel;

    void initialize(const OpenMM::System& system, const BoundControl& boundControl) override {
        this->boundControl = &boundControl;
        particleCount = system.getNumParticles();
        for (int i = 0; i < particleCount; i++) {
            masses.push_back(system.getParticleMass(i));
            inverseMasses.push_back(masses[i] > 0 ? 1 / masses[i] : 0);
        }
        for (auto* array : {&noise, &unconstrainedDelta, &x, &v}) array->resize(particleCount);
        constrainedPositions.resize(particleCount);
        control.resize(particleCount, Vector::zero());
        scratchVectors.resize(4 * boundControl.control.guidedAtoms.size());
        guidedParticles = boundControl.getParticleIndices(boundControl.control.guidedAtoms);
        scratchScalars.resize(12 * boundControl.control.guidedAtoms.size());
    }

    void setPath(int channel, std::vector<GuideTerm> pathTerms) override {
        terms = std::move(pathTerms);
        if (!terms.empty()) guide = boundControl->guides[channel].getView();
        if (boundControl->hasFeedback()) {
            feedbackTables = &boundControl->getFeedback(channel);
            law = feedbackTables->getView(feedbackTables->means.data());
        }
    }

    void readControlForces(ContextImpl& context) override {
        const std::vector<Vec3>& forces = *getPlatformData(context).forces;
        for (int i = 0; i < particleCount; i++)
            control[i] = fromOpenMM(forces[i]) * inverseMasses[i];
    }

    void execute(ContextImpl& context, const StepSettings& settings) override {
        ReferencePlatform::PlatformData& data = getPlatformData(context);
        getKernels().generateNoise({settings.noise.seed, settings.noise.stream},
                                   settings.noise.pathIndex, settings.noise.stepIndex,
                                   3 * particleCount, &noise[0].x);
        for (int i = 0; i < particleCount; i++) {
            x[i] = fromOpenMM((*data.positions)[i]);
            v[i] = fromOpenMM((*data.velocities)[i]);
        }
        if (settings.progress && feedbackTables)
            addFeedbackControl(settings.getPathStepIndex(*feedbackTables));
        if (settings.progress && boundControl->isGaussian())
            propagateGaussianPath(settings.getPathStepIndex(*feedbackTables),
                                  settings.bath.stepSize);
        else
            integrateLangevin(data, settings);
        for (int i = 0; i < particleCount; i++) {
            (*data.positions)[i] = toOpenMM(x[i]);
            (*data.velocities)[i] = toOpenMM(v[i]);
        }
        data.virtualSites->computePositions(context.getSystem(), *data.positions,
                                            data.periodicBoxVectors);
        data.time += settings.bath.stepSize;
        data.stepCount++;
    }

    PathStatistics flushStatistics() override { return std::exchange(statistics, {}); }

    double computeKineticEnergy(ContextImpl& context) override {
        std::vector<Vec3> velocities(particleCount);
        context.computeShiftedVelocities(0, velocities);
        double energy = 0;
        for (int i = 0; i < particleCount; i++)
            energy += masses[i] * velocities[i].dot(velocities[i]) / 2;
        return energy;
    }

private:
    void integrateLangevin(ReferencePlatform::PlatformData& data, const StepSettings& settings) {
        std::vector<Vec3>&positions = *data.positions, &velocities = *data.velocities;
        const double stepSize = settings.bath.stepSize, tolerance = settings.constraintTolerance;
        if (!(bath == settings.bath)) thermostats = makeThermostats<double>(masses, settings.bath);
        bath = settings.bath;
        if (settings.progress) applyControl(*settings.progress, data.periodicBoxVectors);
        for (int i = 0; i < particleCount; i++) {
            applyKick(thermostats[i], fromOpenMM((*data.forces)[i]), &v[i]);
            velocities[i] = toOpenMM(v[i]);
        }
        if (bath->order == 2)
            data.constraints->applyToVelocities(positions, velocities, inverseMasses, tolerance);
        for (int i = 0; i < particleCount; i++) {
            v[i] = fromOpenMM(velocities[i]);
            unconstrainedDelta[i] = updateVelocity(thermostats[i], noise[i], &v[i]);
            constrainedPositions[i] = toOpenMM(x[i] + unconstrainedDelta[i]);
        }
        data.constraints->apply(positions, constrainedPositions, inverseMasses, tolerance);
        for (int i = 0; i < particleCount; i++)
            updatePosition(unconstrainedDelta[i],
                           fromOpenMM(constrainedPositions[i] - positions[i]), 1 / stepSize, &x[i],
                           &v[i]);
    }

    /** Returns the element of `array` that corresponds to coordinate i of the feedback law. */
    double& getCoordinate(std::vector<Vector>& array, int i) const {
        return (&array[guidedParticles[i / law.dimensionCount]].x)[i % law.dimensionCount];
    }

    /** Adds the law's acceleration to `control`, and stores its inputs in `scratchScalars`. */
    void addFeedbackControl(int step) {
        for (int i = 0; i < law.coordinateCount; i++) {
            double mean[2];
            evaluateMeanPath(law, step, i, mean);
            scratchScalars[i] = getCoordinate(x, i) - mean[0];
            scratchScalars[law.coordinateCount + i] = getCoordinate(v, i) - mean[1];
            scratchScalars[law.order * law.coordinateCount + i] = getCoordinate(noise, i);
        }
        const KnotInterval interval = findKnotInterval(law, step);
        for (int i = 0; i < law.coordinateCount; i++)
            getCoordinate(control, i) += computeFeedbackOutput(
                law, interval, 0, i, boundControl->source.hasForceGroup(), scratchScalars.data());
    }

    void propagateGaussianPath(int step, double stepSize) {
        const KnotInterval interval = findKnotInterval(law, step);
        for (int i = 0; i < law.coordinateCount; i++) {
            double nextState[2], mean[2];
            propagateDeviation(law, interval, i, std::exchange(getCoordinate(control, i), 0),
                               scratchScalars.data(), nextState);
            evaluateMeanPath(law, step + 1, i, mean);
            nextState[0] += mean[0];
            getCoordinate(v, i) = law.order == 2 ? nextState[1] + mean[1]
                                                 : (nextState[0] - getCoordinate(x, i)) / stepSize;
            getCoordinate(x, i) = nextState[0];
        }
    }

    void applyControl(double progress, const Vec3* box) {
        for (const GuideTerm& term : terms)
            addGuideControl(term, progress,
                            {fromOpenMM(box[0]), fromOpenMM(box[1]), fromOpenMM(box[2])});
        auto shiftParticleNoise = [&](int i) {
            shiftNoise(thermostats[i], control[i], &noise[i], &statistics.logWeight,
                       &statistics.controlCost);
            control[i] = Vector::zero();
        };
        if (boundControl->source.hasForceGroup())
            for (int i = 0; i < particleCount; i++) shiftParticleNoise(i);
        else
            for (int i : guidedParticles) shiftParticleNoise(i);
    }

    void addGuideControl(const GuideTerm& term, double progress, const Matrix& box) {
        const int atomCount = guide.atomCount;
        Matrix rotation;
        const Workspace workspace{&scratchVectors[0], &scratchVectors[atomCount],
                                  &scratchScalars[0], &scratchScalars[6 * atomCount],
                                  &rotation,          nullptr};
        double gains[GAIN_COUNT];
        interpolateGains(guide, term.gains.data(), progress, gains);
        evaluateSchedule(guide, progress, workspace.scheduleValues, workspace.scheduleRates);
        for (int k = 0; k < atomCount; k++) {
            workspace.x[k] = x[term.particles[k]];
            workspace.v[k] = v[term.particles[k]];
        }
        if (boundControl->periodic)
            unwrapPositions(guide.usesAlignment, box, boundControl->control.ancestors.data(),
                            boundControl->control.getAncestorLevelCount(), workspace.scheduleValues,
                            atomCount, workspace.x, &scratchVectors[2 * atomCount]);
        computeGuideControl(guide, gains, workspace);
        for (int k = 0; k < atomCount; k++) control[term.particles[k]] += workspace.x[k];
    }

    const BoundControl* boundControl;
    int particleCount;
    Guide guide;
    const FeedbackTables* feedbackTables = nullptr;  ///< null without a linear feedback law
    Feedback law;
    std::vector<int> guidedParticles;  ///< the particle index of each guided atom
    std::vector<GuideTerm> terms;
    PathStatistics statistics;
    std::optional<HeatBath> bath;  ///< the parameters that `thermostats` was computed from
    std::vector<Thermostat> thermostats;
    std::vector<double> masses, inverseMasses, scratchScalars;
    std::vector<Vector> x, v, noise, unconstrainedDelta, control, scratchVectors;
    std::vector<Vec3> constrainedPositions;
};

class ReferenceDoobKernelFactory : public OpenMM::KernelFactory {
public:
    OpenMM::KernelImpl* createKernelImpl(std::string name, const OpenMM::Platform& platform,
                                         ContextImpl&) const override {
        return new ReferenceDoobKernel(name, platform);
    }
};

}  // namespace

void registerReferenceKernels() {
    for (int i = 0; i < OpenMM::Platform::getNumPlatforms(); i++) {
        OpenMM::Platform& platform = OpenMM::Platform::getPlatform(i);
        if (dynamic_cast<ReferencePlatform*>(&platform) != nullptr)
            platform.registerKernelFactory(IntegrateDoobStepKernel::Name(),
                                           new ReferenceDoobKernelFactory());
    }
}

}  // namespace doob
