// The coefficients of the Langevin update, shared by the integrator and the batch kernels.
#pragma once

#include <cmath>
#include <vector>

#include "Step.h"

namespace doob {

/** The mass-independent coefficients. kT is in kJ/mol, friction in 1/ps and stepSize in ps. */
struct HeatBath {
    HeatBath(int order, double kT, double friction, double stepSize)
        : order(order),
          stepSize(stepSize),
          damping(order == 2 ? std::exp(-friction * stepSize) : 1 / friction),
          noiseVariance(order == 2 ? -kT * std::expm1(-2 * friction * stepSize)
                                   : 2 * kT / (friction * stepSize)) {}

    bool operator==(const HeatBath& other) const {
        return stepSize == other.stepSize && damping == other.damping &&
               noiseVariance == other.noiseVariance;
    }

    int order;
    double stepSize, damping, noiseVariance;
};

/** Returns the coefficients for each mass (Da). They are 0 for a massless atom, which is fixed. */
template <class S>
std::vector<Thermostat<S>> makeThermostats(const std::vector<double>& masses, HeatBath bath) {
    std::vector<Thermostat<S>> thermostats(masses.size(), Thermostat<S>{});
    for (size_t i = 0; i < masses.size(); i++)
        if (masses[i] > 0)
            thermostats[i] = StepTables<S>::makeThermostat(bath.order, 1 / masses[i], bath.stepSize,
                                                           bath.damping, bath.noiseVariance);
    return thermostats;
}

}  // namespace doob
