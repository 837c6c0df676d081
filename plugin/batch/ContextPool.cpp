#include "ContextPool.h"

#include <cfloat>
#include <cmath>

#include "openmm/Platform.h"
#include "openmm/State.h"
#include "openmm/System.h"

using OpenMM::State;
using OpenMM::Vec3;

namespace doob {

namespace {

/**
 * The CPU platform omits neighbors of an atom whose wrapped y or z rounds to the box length in
 * single precision. This moves such an atom across that face, by at most the rounding error.
 */
void moveOffUpperFaces(const OpenMM::System& system, std::vector<Vec3>& positions) {
    Vec3 box[3];
    system.getDefaultPeriodicBoxVectors(box[0], box[1], box[2]);
    for (Vec3& position : positions) {
        Vec3 wrapped = position;
        for (int axis = 2; axis >= 1; axis--) {
            const double length = box[axis][axis], fraction = wrapped[axis] / length;
            double image = std::floor(fraction);
            if (const double faceDistance = image + 1 - fraction; faceDistance < 2 * FLT_EPSILON) {
                position[axis] += (faceDistance + 1e-10) * length;
                image++;
            }
            wrapped -= box[axis] * image;
        }
    }
}

}  // namespace

ContextPool::ContextPool(std::vector<OpenMM::Context*> contexts) : contexts_(std::move(contexts)) {
    const OpenMM::System& system = contexts_.at(0)->getSystem();
    atomCount_ = system.getNumParticles();
    isPeriodicOnCpu_ =
        system.usesPeriodicBoundaryConditions() && contexts_[0]->getPlatform().getName() == "CPU";
    for (int i = 0; i < atomCount_; i++)
        if (system.isVirtualSite(i)) virtualSites_.push_back(i);
}

template <class S>
double ContextPool::addForces(int worker, const S* positions, int stride, S* forces,
                              S* sitePositions) {
    std::vector<Vec3> x(atomCount_);
    bool isFinite = true;
    for (int k = 0; k < 3 * atomCount_; k++) {
        x[k / 3][k % 3] = positions[k * stride];
        isFinite &= std::isfinite(positions[k * stride]);
    }
    if (!isFinite) {  // the CPU platform would throw, which would abort the batch
        for (int k = 0; k < 3 * atomCount_; k++) forces[k * stride] = NAN;
        return NAN;
    }
    OpenMM::Context& context = *contexts_[worker];
    if (isPeriodicOnCpu_) moveOffUpperFaces(context.getSystem(), x);
    context.setPositions(x);
    if (!virtualSites_.empty()) context.computeVirtualSites();
    const bool writesSites = sitePositions != nullptr && !virtualSites_.empty();
    State state =
        context.getState(State::Forces | State::Energy | (writesSites ? State::Positions : 0));
    for (int k = 0; k < 3 * atomCount_; k++) forces[k * stride] += state.getForces()[k / 3][k % 3];
    for (int site : virtualSites_)
        for (int axis = 0; axis < 3; axis++) {
            forces[(3 * site + axis) * stride] = 0;
            if (writesSites)
                sitePositions[(3 * site + axis) * stride] = state.getPositions()[site][axis];
        }
    return state.getPotentialEnergy();
}

template double ContextPool::addForces(int, const float*, int, float*, float*);
template double ContextPool::addForces(int, const double*, int, double*, double*);

}  // namespace doob
