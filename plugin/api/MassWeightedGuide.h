#pragma once

#include <numeric>
#include <vector>

#include "Step.h"

namespace doob {

/** Owns the guide tables of one channel, for the masses (Da) of the guided atoms in one System. */
template <class S>
struct MassWeightedGuide {
    MassWeightedGuide(std::vector<int> groupEnds, const std::vector<double>& atomMasses,
                      std::vector<double> coefficients, int gainKnotCount, bool usesAlignment,
                      double duration)
        : groupEnds(std::move(groupEnds)), masses(atomMasses.begin(), atomMasses.end()) {
        const int atomCount = atomMasses.size();
        const double totalMass = std::accumulate(atomMasses.begin(), atomMasses.end(), 0.0);
        // Centering is linear, so centering the coefficients centers the curve at every time.
        for (size_t offset = 0; usesAlignment && offset < coefficients.size();
             offset += 3 * atomCount)
            for (int axis = 0; axis < 3; axis++) {
                double weightedSum = 0;
                for (int k = 0; k < atomCount; k++)
                    weightedSum += coefficients[offset + 3 * k + axis] * atomMasses[k];
                for (int k = 0; k < atomCount; k++)
                    coefficients[offset + 3 * k + axis] -= weightedSum / totalMass;
            }
        schedule.assign(coefficients.begin(), coefficients.end());
        metadata.atomCount = atomCount;
        metadata.groupCount = this->groupEnds.size();
        metadata.segmentCount =
            coefficients.size() / (POLYNOMIAL_COEFFICIENT_COUNT * 6 * atomCount);
        metadata.gainKnotCount = gainKnotCount;
        metadata.usesAlignment = usesAlignment;
        metadata.duration = duration;
        metadata.totalMass = totalMass;
    }

    Guide<S> getView() const {
        Guide<S> guide = metadata;
        guide.groupEnds = groupEnds.data();
        guide.masses = masses.data();
        guide.schedule = schedule.data();
        return guide;
    }

    std::vector<int> groupEnds;
    std::vector<S> masses, schedule;

private:
    Guide<S> metadata{};
};

}  // namespace doob
