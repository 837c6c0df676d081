// Validation of Systems, and the process-wide state of OpenMM's Reference platform.
#include <sstream>

#include "../platforms/reference/PeriodicNeighborList.h"
#include "Bindings.h"
#include "SimTKOpenMMUtilities.h"
#include "SystemCompatibility.h"

namespace doob {

void bindSystems(py::module_& module) {
    installPeriodicNeighborList();  // validateReferenceNeighborList reports a failure
    module.def("find_integrator_conflict", [](py::handle system) {
        return findIntegratorConflict(*unwrapSwigObject<OpenMM::System>(system, "System"));
    });
    module.def("validate_reference_neighbor_list", [](py::handle system) {
        validateReferenceNeighborList(*unwrapSwigObject<OpenMM::System>(system, "System"));
    });
    module.def("get_reference_random_state", [] {
        std::ostringstream stream;
        OpenMM::SimTKOpenMMUtilities::createCheckpoint(stream);
        return py::bytes(stream.str());
    });
    module.def("set_reference_random_state", [](const std::string& state) {
        std::istringstream stream(state);
        OpenMM::SimTKOpenMMUtilities::loadCheckpoint(stream);
    });
}

}  // namespace doob
