#include "Solute.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "Errors.h"
#include "openmm/CustomBondForce.h"
#include "openmm/HarmonicBondForce.h"

namespace doob {

namespace {

using std::to_string;
using AdjacencyList = std::vector<std::vector<int>>;

constexpr double HYDROGEN_MASS = 1.008, MAX_HYDROGEN_MASS = 6, MASS_TOLERANCE = 0.03;  // Da
/**
 * A harmonic bond is a restraint if its force constant (kJ/mol/nm²) or length (nm) is outside
 * these limits.
 */
constexpr double MIN_BOND_FORCE_CONSTANT = 5e4, MAX_BOND_LENGTH = 0.25;

constexpr std::pair<const char*, double> ELEMENT_MASSES[] = {
    {"H", HYDROGEN_MASS}, {"B", 10.811},  {"C", 12.011},  {"N", 14.007},  {"O", 15.999},
    {"F", 18.998},        {"Na", 22.990}, {"Mg", 24.305}, {"Si", 28.085}, {"P", 30.974},
    {"S", 32.063},        {"Cl", 35.453}, {"K", 39.098},  {"Ca", 40.078}, {"Fe", 55.845},
    {"Zn", 65.39},        {"Se", 78.96},  {"Br", 79.904}, {"I", 126.904}};

bool isSameMass(double a, double b) { return std::abs(a - b) < MASS_TOLERANCE; }

const char* findElementByMass(double mass) {
    for (const auto& [symbol, standardMass] : ELEMENT_MASSES)
        if (isSameMass(mass, standardMass)) return symbol;
    return nullptr;
}

bool contains(const std::vector<int>& list, int item) {
    return std::find(list.begin(), list.end(), item) != list.end();
}

void addEdge(AdjacencyList& neighbors, int i, int j) {
    neighbors.at(i).push_back(j);
    neighbors.at(j).push_back(i);
}

AdjacencyList createAdjacencyList(const std::vector<int>& bonds, size_t atomCount) {
    AdjacencyList neighbors(atomCount);
    for (size_t i = 0; i + 1 < bonds.size(); i += 2) addEdge(neighbors, bonds[i], bonds[i + 1]);
    return neighbors;
}

/**
 * The bond graphs of a System. `candidateBonds` has every pair that may be a bond, and
 * `covalentBonds` has the subset that cannot be restraints.
 */
struct SystemBonds {
    explicit SystemBonds(const OpenMM::System& system)
        : candidateBonds(system.getNumParticles()), covalentBonds(system.getNumParticles()) {
        int i, j;
        double length, k;
        std::vector<double> parameters;
        for (int n = 0; n < system.getNumConstraints(); n++) {
            system.getConstraintParameters(n, i, j, length);
            addBond(i, j, length < MAX_BOND_LENGTH);
        }
        for (int f = 0; f < system.getNumForces(); f++) {
            const OpenMM::Force* force = &system.getForce(f);
            if (auto* bonds = dynamic_cast<const OpenMM::HarmonicBondForce*>(force))
                for (int n = 0; n < bonds->getNumBonds(); n++) {
                    bonds->getBondParameters(n, i, j, length, k);
                    if (k != 0)
                        addBond(i, j, k > MIN_BOND_FORCE_CONSTANT && length < MAX_BOND_LENGTH);
                }
            if (auto* bonds = dynamic_cast<const OpenMM::CustomBondForce*>(force))
                for (int n = 0; n < bonds->getNumBonds(); n++) {
                    bonds->getBondParameters(n, i, j, parameters);
                    addBond(i, j, false);
                }
        }
    }

    void addBond(int i, int j, bool isCovalent) {
        addEdge(candidateBonds, i, j);
        if (isCovalent) addEdge(covalentBonds, i, j);
    }

    /**
     * Calls visit(particle, isSystemOnly) for each bond of `atom` that is in only one of the model
     * and the System.
     */
    template <class Visitor>
    void visitBondDifferences(const AdjacencyList& modelBonds, const std::vector<int>& particles,
                              int atom, Visitor visit) const {
        const int particle = particles[atom];
        // Angle constraints and Urey-Bradley terms connect 1-3 pairs, so those are not differences.
        std::vector<int> withinTwoBonds;
        for (int neighbor : modelBonds[atom]) {
            withinTwoBonds.push_back(particles[neighbor]);
            for (int secondNeighbor : modelBonds[neighbor])
                withinTwoBonds.push_back(particles[secondNeighbor]);
            // Skip particles without bond terms, such as those of a neural network potential.
            if (!candidateBonds[particle].empty() && !candidateBonds[particles[neighbor]].empty() &&
                !contains(candidateBonds[particle], particles[neighbor]))
                visit(particles[neighbor], false);
        }
        for (int neighbor : covalentBonds[particle])
            if (!contains(withinTwoBonds, neighbor)) visit(neighbor, true);
    }

    AdjacencyList candidateBonds, covalentBonds;
};

class SoluteMatcher {
public:
    SoluteMatcher(const Solute& solute, const OpenMM::System& system)
        : solute(solute),
          system(system),
          bonds(system),
          neighbors(createAdjacencyList(solute.bonds, solute.atoms.size())) {}

    /** Whether the mass of the atom's particle is consistent with the model. */
    bool hasExpectedMass(const std::vector<int>& particles, int atom) const {
        const Solute::Atom& modelAtom = solute.atoms[atom];
        const double mass = system.getParticleMass(particles[atom]);
        if (isHydrogen(atom)) return mass < MAX_HYDROGEN_MASS;
        return isSameMass(mass, modelAtom.trainingMass) ||
               isSameMass(mass, modelAtom.elementMass) ||
               isSameMass(computeUnrepartitionedMass(particles, atom), modelAtom.elementMass);
    }

    std::optional<std::string> findMismatch(const std::vector<int>& particles) const {
        std::optional<std::string> mismatch = findElementMismatch(particles);
        for (size_t atom = 0; atom < particles.size() && !mismatch; atom++)
            bonds.visitBondDifferences(
                neighbors, particles, atom, [&](int neighbor, bool isSystemOnly) {
                    mismatch = std::string(isSystemOnly ? "the System" : "the model") + " bonds " +
                               describeParticle(particles, particles[atom]) + " to " +
                               describeParticle(particles, neighbor) + ", but " +
                               (isSystemOnly ? "the model" : "the System") + " does not";
                });
        return mismatch;
    }

private:
    /**
     * Describes the first atom that has the mass of another element. If most unexpected masses
     * match no element, the remaining matches are coincidental and nullopt is returned.
     */
    std::optional<std::string> findElementMismatch(const std::vector<int>& particles) const {
        std::optional<std::string> firstMismatch;
        int elementMassBalance = 0;
        for (size_t atom = 0; atom < particles.size(); atom++) {
            if (hasExpectedMass(particles, atom)) continue;
            const char* element = findElementByMass(computeUnrepartitionedMass(particles, atom));
            if (!element) element = findElementByMass(system.getParticleMass(particles[atom]));
            elementMassBalance += element ? 1 : -1;
            if (element && !firstMismatch)
                firstMismatch = solute.atoms[atom].name + " is " + describeElement(atom) +
                                " in the model, but particle " + to_string(particles[atom]) +
                                " has the mass of " + element;
        }
        return elementMassBalance >= 0 ? firstMismatch : std::nullopt;
    }

    bool isHydrogen(int atom) const {
        return solute.atoms[atom].element == "H" || solute.atoms[atom].element == "D";
    }

    /** Returns the mass in Da before hydrogen mass repartitioning. */
    double computeUnrepartitionedMass(const std::vector<int>& particles, int atom) const {
        double mass = system.getParticleMass(particles[atom]);
        for (int neighbor : neighbors[atom])
            if (isHydrogen(neighbor))
                mass += system.getParticleMass(particles[neighbor]) - HYDROGEN_MASS;
        return mass;
    }

    std::string describeElement(int atom) const {
        return solute.atoms[atom].element.empty() ? "no element" : solute.atoms[atom].element;
    }

    std::string describeParticle(const std::vector<int>& particles, int particle) const {
        const size_t atom =
            std::find(particles.begin(), particles.end(), particle) - particles.begin();
        return atom < particles.size() ? solute.atoms[atom].name
                                       : "particle " + to_string(particle);
    }

    const Solute& solute;
    const OpenMM::System& system;
    const SystemBonds bonds;
    const AdjacencyList neighbors;
};

std::vector<int> createIndexRange(size_t count) {
    std::vector<int> indices(count);
    std::iota(indices.begin(), indices.end(), 0);
    return indices;
}

}  // namespace

std::vector<int> findSoluteParticles(const Solute& solute, const OpenMM::System& system,
                                     const std::vector<int>& requestedParticles) {
    const int atomCount = solute.atoms.size(), particleCount = system.getNumParticles();
    if (atomCount > particleCount)
        throwError("the model has " + to_string(atomCount) + " atoms, but the System has only " +
                   to_string(particleCount) + " particles");
    for (int particle : requestedParticles)
        if (particle >= particleCount)
            throwError("atoms contains particle " + to_string(particle) +
                       ", but the System has only " + to_string(particleCount) + " particles");
    const SoluteMatcher matcher(solute, system);
    std::vector<int> particles =
        requestedParticles.empty() ? createIndexRange(atomCount) : requestedParticles;
    const auto mismatch = matcher.findMismatch(particles);
    if (!mismatch) return particles;
    // At a nonzero offset, a match also requires every atom to have its expected mass.
    for (int firstParticle = 1;
         requestedParticles.empty() && firstParticle + atomCount <= particleCount;
         firstParticle++) {
        std::iota(particles.begin(), particles.end(), firstParticle);
        int atom = 0;
        while (atom < atomCount && matcher.hasExpectedMass(particles, atom)) atom++;
        if (atom == atomCount && !matcher.findMismatch(particles)) return particles;
    }
    throwError("the model does not match the System: " + *mismatch +
               (requestedParticles.empty()
                    ? ". If the System has the same molecule in another atom order, list its "
                      "particles with DoobIntegrator(model, atoms=...)"
                    : ""));
}

std::vector<int> findBondDifferences(const std::vector<int>& bonds, const OpenMM::System& system) {
    const std::vector<int> particles = createIndexRange(system.getNumParticles());
    const AdjacencyList modelBonds = createAdjacencyList(bonds, particles.size());
    const SystemBonds systemBonds(system);
    std::vector<int> pairs;
    for (int atom : particles)
        systemBonds.visitBondDifferences(modelBonds, particles, atom, [&](int neighbor, bool) {
            if (atom < neighbor) pairs.insert(pairs.end(), {atom, neighbor});
        });
    return pairs;
}

}  // namespace doob
