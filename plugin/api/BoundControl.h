// A Control bound to the particles and masses of one System, as input to the platform kernels.
#pragma once

#include "Control.h"
#include "MassWeightedGuide.h"

namespace doob {

/** One additive term of the control: the guide, evaluated on `particles` with `gains`. */
struct GuideTerm {
    std::vector<int> particles;
    std::vector<double> gains;
};

class BoundControl {
public:
    static constexpr int MAX_GUIDE_TERMS = 2;

    /** Throws unless the model matches the System and the System contains the control forces. */
    BoundControl(const Control& control, ControlSource source, const OpenMM::System& system,
                 const std::vector<int>& requestedParticles);

    /** Returns the terms that the kernel adds. `atoms` is a permutation of the guided atoms. */
    std::vector<GuideTerm> createGuideTerms(int channel, const std::vector<int>& atoms) const;

    std::vector<int> getParticleIndices(const std::vector<int>& atoms) const;
    /** Whether the kernel applies a linear feedback law instead of guide terms. */
    bool hasFeedback() const { return control.hasFeedback() && usesModel(); }
    bool isGaussian() const { return control.isGaussian(); }
    const FeedbackTables& getFeedback(int channel) const {
        return control.channels[channel].feedback;
    }

    const Control& control;
    const ControlSource source;
    const bool periodic;
    /** Whether the System has particles besides the model's atoms. */
    const bool solvated;
    /** The particle index of each model atom. */
    std::vector<int> particles;
    /** One guide per channel. Empty for a custom control or a linear feedback law. */
    std::vector<MassWeightedGuide<double>> guides;

private:
    bool usesModel() const { return !source.hasForceGroup() || source.containsGuide; }
    std::vector<double> computeGains(const Control::Channel& channel) const;
};

}  // namespace doob
