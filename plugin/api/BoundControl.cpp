#include "BoundControl.h"

#include <algorithm>

#include "Errors.h"
#include "openmm/Force.h"

namespace doob {

namespace {

/**
 * The solvent position gain ramps up over this fraction of the path, because the initial
 * configuration may be far from the mean path.
 */
constexpr double SOLVENT_RAMP_FRACTION = 0.4;

bool hasForceInGroup(const OpenMM::System& system, int group) {
    for (int i = 0; i < system.getNumForces(); i++)
        if (system.getForce(i).getForceGroup() == group) return true;
    return false;
}

/** Multiplies the velocity gains by `velocityScale` and the other gains by `positionScale`. */
std::vector<double> scaleGains(std::vector<double> gains, double positionScale,
                               double velocityScale) {
    for (size_t i = 0; i < gains.size(); i++) {
        const int gain = i % GAIN_COUNT;
        if (gain != NONLINEAR_LENGTH_SCALE)
            gains[i] *= gain == GROUP_VELOCITY_GAIN || gain == TANGENT_VELOCITY_GAIN
                            ? velocityScale
                            : positionScale;
    }
    return gains;
}

}  // namespace

BoundControl::BoundControl(const Control& control, ControlSource source,
                           const OpenMM::System& system, const std::vector<int>& requestedParticles)
    : control(control),
      source(source),
      periodic(system.usesPeriodicBoundaryConditions()),
      solvated(size_t(system.getNumParticles()) > control.solute.atoms.size()),
      particles(findSoluteParticles(control.solute, system, requestedParticles)) {
    if (source.hasForceGroup() && !hasForceInGroup(system, source.forceGroup))
        throwError("the control comes from force group " + std::to_string(source.forceGroup) +
                   ", but this System has no force in it");
    if (isGaussian() && solvated)
        throwError("Gaussian paths ignore forces, so the System must contain only the model's " +
                   std::to_string(control.solute.atoms.size()) + " atoms, but it has " +
                   std::to_string(system.getNumParticles()) + " particles");
    require(!(hasFeedback() && periodic),
            "Gaussian paths and analytic potentials require a System that is not periodic");
    if (!usesModel()) return;
    std::vector<double> masses;
    for (int atom : control.guidedAtoms) {
        masses.push_back(system.getParticleMass(particles[atom]));
        if (masses.back() <= 0)
            throwError("the model controls " + control.solute.atoms[atom].name +
                       ", which has no mass in this System");
    }
    if (hasFeedback()) return;
    for (const Control::Channel& channel : control.channels)
        guides.emplace_back(control.groupEnds, masses, channel.schedule,
                            channel.gains.size() / GAIN_COUNT, control.usesAlignment,
                            control.duration);
}

std::vector<GuideTerm> BoundControl::createGuideTerms(int channel,
                                                      const std::vector<int>& atoms) const {
    if (guides.empty()) return {};
    const std::vector<double> gains = computeGains(control.channels[channel]);
    if (!source.hasForceGroup()) return {{getParticleIndices(atoms), gains}};
    // A Force has no access to velocities, so the kernel adds the velocity terms. A Force also
    // ignores the path's permutation of equivalent atoms, such as the two sides of a ring. In that
    // case the kernel adds the permuted guide and subtracts the unpermuted position terms.
    if (atoms == control.guidedAtoms) return {{getParticleIndices(atoms), scaleGains(gains, 0, 1)}};
    return {{getParticleIndices(atoms), gains},
            {getParticleIndices(control.guidedAtoms), scaleGains(gains, -1, 0)}};
}

std::vector<double> BoundControl::computeGains(const Control::Channel& channel) const {
    std::vector<double> gains = channel.gains;
    const int knotCount = gains.size() / GAIN_COUNT;
    for (int knot = 0; solvated && knot < knotCount; knot++)
        gains[knot * GAIN_COUNT + POSITION_GAIN] +=
            channel.solventPositionGain *
            std::min(1.0, knot / (SOLVENT_RAMP_FRACTION * (knotCount - 1)));
    return gains;
}

std::vector<int> BoundControl::getParticleIndices(const std::vector<int>& atoms) const {
    std::vector<int> indices;
    for (int atom : atoms) indices.push_back(particles[atom]);
    return indices;
}

}  // namespace doob
