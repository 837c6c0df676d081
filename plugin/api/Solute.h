// The molecule of a model, and its mapping to the particles of a System.
#pragma once

#include <string>
#include <vector>

#include "openmm/System.h"

namespace doob {

struct Solute {
    struct Atom {
        std::string name;                  ///< the description used in error messages
        std::string element;               ///< the element symbol, or empty if there is none
        double elementMass, trainingMass;  ///< in Da
    };

    std::vector<Atom> atoms;
    std::vector<int> bonds;  ///< flattened pairs of atom indices
};

/**
 * Returns the particle index of each solute atom. Throws an error that describes the mismatch if
 * the elements or the bonds differ.
 *
 * A System does not store elements, so they are inferred from the masses, after reversing hydrogen
 * mass repartitioning. A mass is rejected only if it is the mass of another element.
 *
 * @param requestedParticles  the indices to validate, or empty for the first matching index range
 */
std::vector<int> findSoluteParticles(const Solute& solute, const OpenMM::System& system,
                                     const std::vector<int>& requestedParticles);

/** Returns the flattened atom pairs that are bonded in only one of `bonds` and `system`. */
std::vector<int> findBondDifferences(const std::vector<int>& bonds, const OpenMM::System& system);

}  // namespace doob
