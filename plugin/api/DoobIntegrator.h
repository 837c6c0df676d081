#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "DoobKernels.h"
#include "InstanceRegistry.h"
#include "openmm/Integrator.h"
#include "openmm/Kernel.h"

namespace doob {

/** The global parameters that expose the path to forces. The time (ps) is -1 outside a path. */
constexpr const char *TIME_PARAMETER = "doob_time", *CHANNEL_PARAMETER = "doob_channel";

/** The state of the current or most recent path. */
struct PathState {
    int channel = -1;  ///< -1 before the first path
    double time = 0;   ///< in ps since startPath()
    PathStatistics statistics;
    std::vector<int> permutedAtoms;  ///< the guided atoms, with equivalent atoms permuted
};

/**
 * LangevinMiddle or Brownian dynamics with a control that drives a transition between two states.
 * The control is active from startPath() for its duration. Otherwise the dynamics are unbiased.
 * On a Gaussian path, the control replaces the dynamics.
 */
class DoobIntegrator : public OpenMM::Integrator {
public:
    /**
     * @param control      the guide, or only the path duration
     * @param particles    the particle index of each model atom, or empty to search the System
     * @param temperature  the temperature of the heat bath, in K
     * @param friction     the friction coefficient, in 1/ps
     * @param stepSize     the step size, in ps
     */
    DoobIntegrator(Control control, std::vector<int> particles, double temperature, double friction,
                   double stepSize);

    const Control& getControl() const { return control; }
    const std::vector<int>& getRequestedParticles() const { return requestedParticles; }
    /** Returns the control bound to the Context's System. Throws if there is no Context. */
    const BoundControl& getBoundControl() const;
    ControlSource getControlSource() const { return source; }
    /** Throws if the integrator is already bound to a Context. */
    void setControlSource(ControlSource source);
    /** Excludes the control's force group, so reporters, barostats and minimizers ignore it. */
    int getIntegrationForceGroups() const override;

    /** Returns the temperature of the heat bath, in K. */
    double getTemperature() const { return temperature; }
    /** Sets the temperature of the heat bath, in K. */
    void setTemperature(double temperature);
    /** Returns the friction coefficient, in 1/ps. */
    double getFriction() const { return friction; }
    /** Sets the friction coefficient, in 1/ps. */
    void setFriction(double friction);
    /** Sets the step size, in ps. */
    void setStepSize(double stepSize) override;
    int getRandomNumberSeed() const { return randomNumberSeed; }
    /** The seed is read when a Context is created. With 0, each Context gets a unique seed. */
    void setRandomNumberSeed(int seed) { randomNumberSeed = seed; }

    int getNumChannels() const;
    /** Returns the channel of the current or most recent path, or -1 before the first path. */
    int getChannel() const { return path.channel; }
    /** Returns the controlled time since startPath(), in ps. */
    double getPathTime() const { return path.time; }
    /** Returns the path's log weight and control cost, which are NaN for a Gaussian path. */
    PathStatistics getPathStatistics() const;
    /** Returns the number of steps in a complete path at the current step size. */
    int getPathSteps() const;
    /** Returns the number of steps that remain in the current path. */
    int getStepsLeft() const;
    /**
     * Starts a path at the next step. A Gaussian path first samples its initial state.
     *
     * @param channel        the channel index, or -1 to sample one from the channel weights
     * @param permutedAtoms  the guided atoms, in which equivalent atoms may be permuted
     */
    void startPath(int channel, const std::vector<int>& permutedAtoms);
    /**
     * Returns the positions of the model's atoms in nm, with periodic wrapping removed.
     *
     * @param ancestors  the spanning tree to unwrap along, if the model uses alignment
     * @param targets    otherwise, the positions (nm) that select each atom's nearest image
     */
    std::vector<Vec<double>> getUnwrappedSolutePositions(const std::vector<int>& ancestors,
                                                         const std::vector<double>& targets) const;

    /** Sets the positions of the model's atoms, in nm. The System must have no other particles. */
    void setSolutePositions(const std::vector<std::array<double, 3>>& positions);
    /**
     * Makes the following steps use the noise of batch path `pathIndex`, from its step
     * `stepOffset`. With `tracksMaxEnergy` they also record their maximum potential energy, for
     * which each step on a device synchronizes with the host.
     */
    void emulateBatchPath(uint64_t seed, uint32_t stream, uint32_t pathIndex, uint64_t stepOffset,
                          bool tracksMaxEnergy);
    /** Returns the maximum potential energy before any step since emulateBatchPath(), in kJ/mol. */
    double getMaxEnergy() const { return maxEnergy.value(); }

    void step(int steps) override;

protected:
    void initialize(OpenMM::ContextImpl& context) override;
    void cleanup() override;
    std::vector<std::string> getKernelNames() override;
    double computeKineticEnergy() override;
    bool kineticEnergyRequiresForce() const override { return false; }
    double getVelocityTimeOffset() const override {
        return control.order == 2 ? getStepSize() / 2 : 0;
    }
    void createCheckpoint(std::ostream& stream) const override;
    void loadCheckpoint(std::istream& stream) override;
    void serializeParameters(OpenMM::SerializationNode& node) const override;
    void deserializeParameters(const OpenMM::SerializationNode& node) override;

private:
    IntegrateDoobStepKernel& getStepKernel() const {
        return kernel.getAs<IntegrateDoobStepKernel>();
    }
    void requireContext() const;
    void validatePathSettings() const;
    int computeStepCount(double time) const;
    int sampleChannel() const;
    void sampleInitialState();
    void setPathState(PathState state);
    void computeControlForces();

    InstanceRegistration registration{static_cast<OpenMM::Integrator*>(this)};
    Control control;
    std::vector<int> requestedParticles;
    ControlSource source;
    double temperature, friction;
    int randomNumberSeed = 0;
    RandomStreamState noise;
    std::optional<double> maxEnergy;
    std::unique_ptr<BoundControl> boundControl;
    // Mutable because the kernel accumulates statistics until getPathStatistics() flushes them.
    mutable OpenMM::Kernel kernel;
    mutable PathState path;
    mutable bool hasPendingStatistics = false;
};

/** Registers the integrator's proxy with OpenMM's XmlSerializer. */
void registerSerialization();
/** Registers the kernel with the Reference platform and its subclasses, such as CPU. */
void registerReferenceKernels();

}  // namespace doob
