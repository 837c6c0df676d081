#include "Bindings.h"
#include "openmm/OpenMMException.h"

namespace py = pybind11;

PYBIND11_MODULE(_native, module) {
    py::register_local_exception_translator([](std::exception_ptr exception) {
        try {
            if (exception) std::rethrow_exception(exception);
        } catch (const OpenMM::OpenMMException& error) {
            py::set_error(py::module_::import("openmm").attr("OpenMMException"), error.what());
        }
    });
    doob::bindForces(module);
    doob::bindFeedback(module);
    doob::bindObservables(module);
    doob::bindPaths(module);
    doob::bindSystems(module);
    doob::bindIntegrator(module);
}
