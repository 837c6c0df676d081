// Validation that a System is compatible with this package's Langevin and Brownian dynamics.
#pragma once

#include <optional>
#include <string>

#include "openmm/System.h"

namespace doob {

/**
 * The error message for the first force that requires another integrator, if there is one.
 * Forces inside a CustomCVForce or an ATMForce are included.
 */
std::optional<std::string> findIntegratorConflict(const OpenMM::System& system);

/**
 * Throws if the Reference kernels would omit pairs in the System's default box, because it is
 * triclinic and installPeriodicNeighborList() fails with this build of OpenMM.
 */
void validateReferenceNeighborList(const OpenMM::System& system);

}  // namespace doob
