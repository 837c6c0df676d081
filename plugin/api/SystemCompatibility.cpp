#include "SystemCompatibility.h"

#include "../platforms/reference/PeriodicNeighborList.h"
#include "openmm/ATMForce.h"
#include "openmm/CustomCVForce.h"
#include "openmm/OpenMMException.h"
#include "openmm/serialization/SerializationNode.h"
#include "openmm/serialization/SerializationProxy.h"

namespace doob {

namespace {

/** A proxy identifies the class of a plugin's force without linking to that plugin. */
const OpenMM::SerializationProxy* findProxy(const OpenMM::Force& force) {
    try {
        return &OpenMM::SerializationProxy::getProxy(typeid(force));
    } catch (const OpenMM::OpenMMException&) {
        return nullptr;
    }
}

std::optional<std::string> findForceConflict(const OpenMM::Force& force) {
    if (auto* parent = dynamic_cast<const OpenMM::CustomCVForce*>(&force))
        for (int i = 0; i < parent->getNumCollectiveVariables(); i++)
            if (auto conflict = findForceConflict(parent->getCollectiveVariable(i)))
                return conflict;
    if (auto* parent = dynamic_cast<const OpenMM::ATMForce*>(&force))
        for (int i = 0; i < parent->getNumForces(); i++)
            if (auto conflict = findForceConflict(parent->getForce(i))) return conflict;
    const OpenMM::SerializationProxy* proxy = findProxy(force);
    const std::string type = proxy ? proxy->getTypeName() : "";
    if (type == "AndersenThermostat")
        return "remove the System's AndersenThermostat: paths have a Langevin thermostat";
    if (type == "RPMDMonteCarloBarostat")
        return "the System's RPMDMonteCarloBarostat requires an RPMDIntegrator, but paths follow "
               "classical dynamics. Use a MonteCarloBarostat";
    if (type == "DrudeForce") {
        OpenMM::SerializationNode node;
        proxy->serialize(&force, node);
        if (!node.getChildNode("Particles").getChildren().empty())
            return "the System's DrudeForce requires a Drude integrator, which keeps the Drude "
                   "particles near 0 K, but paths thermostat every particle at one temperature. "
                   "Use a force field without Drude particles";
    }
    return std::nullopt;
}

}  // namespace

std::optional<std::string> findIntegratorConflict(const OpenMM::System& system) {
    for (int i = 0; i < system.getNumForces(); i++)
        if (auto conflict = findForceConflict(system.getForce(i))) return conflict;
    return std::nullopt;
}

void validateReferenceNeighborList(const OpenMM::System& system) {
    // Installing again covers the plugins that were loaded since the last call.
    if (!system.usesPeriodicBoundaryConditions() || installPeriodicNeighborList()) return;
    OpenMM::Vec3 a, b, c;
    system.getDefaultPeriodicBoxVectors(a, b, c);
    if (b[0] != 0 || c[0] != 0 || c[1] != 0)
        throw OpenMM::OpenMMException(
            "OpenMM's Reference platform omits pairs in a triclinic box, and this build of OpenMM "
            "does not let its neighbor list be replaced. Install OpenMM from PyPI or conda-forge, "
            "or use a rectangular box");
}

}  // namespace doob
