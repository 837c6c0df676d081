#pragma once

#include <string>
#include <vector>

#include "FeedbackTables.h"
#include "Solute.h"

namespace doob {

/**
 * The parameters of a trained guide, or only a duration if the integrator has no model.
 * The headers in cuda/step/ define the meaning and the layout of the tables.
 */
struct Control {
    struct Channel {
        double weight;
        /** Added to the position gain if the System has particles besides the solute, in 1/ps². */
        double solventPositionGain;
        std::vector<double> schedule, gains;
        /** A linear feedback law, which replaces `schedule` and `gains` if its order is not 0. */
        FeedbackTables feedback;
    };

    double duration;  ///< in ps
    int order = 2;    ///< 2 for LangevinMiddle dynamics, 1 for Brownian
    Solute solute;
    /** The solute indices of the guided atoms, and the exclusive end index of each atom group. */
    std::vector<int> guidedAtoms, groupEnds;
    /** Whether the mean path is superposed on the atoms, rather than fixed in space. */
    bool usesAlignment = false;
    /**
     * The spanning tree that unwraps the guided atoms in a periodic box, of shape (levels, atoms).
     * Level k holds the 2^k-th ancestor of each atom.
     */
    std::vector<int> ancestors;
    double maxEdgeLength = 0;  ///< the longest edge of that tree, in nm
    std::vector<Channel> channels;
    /** The endpoints and their state definitions. Python validates a path's start against them. */
    std::string endpointsJson;

    bool hasGuide() const { return !guidedAtoms.empty(); }
    bool hasFeedback() const { return !channels.empty() && channels[0].feedback.order > 0; }
    bool isGaussian() const { return hasFeedback() && channels[0].feedback.gaussian; }
    int getAncestorLevelCount() const {
        return hasGuide() ? ancestors.size() / guidedAtoms.size() : 0;
    }
    /** Throws if a parameter is out of range or the table sizes are inconsistent. */
    void validate() const;
};

/** The source of an integrator's control. */
struct ControlSource {
    /** The force group of the control forces, or -1 if the kernel evaluates the entire guide. */
    int forceGroup = -1;
    /** Whether the group computes the guide's position terms. The kernel adds the other terms. */
    bool containsGuide = false;

    bool hasForceGroup() const { return forceGroup >= 0; }
    int getForceGroupMask() const { return hasForceGroup() ? 1u << forceGroup : 0; }
};

}  // namespace doob
