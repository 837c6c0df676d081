// Declarations shared by the source files of the extension module.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "Batch.h"

namespace doob {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

template <class T>
std::vector<T> toFlatVector(py::handle values) {
    auto array = values.cast<Array<T>>();
    return {array.data(), array.data() + array.size()};
}

/** Returns the C++ object of an OpenMM SWIG wrapper, which must be an openmm.`type`. */
template <class T>
T* unwrapSwigObject(py::handle wrapper, const char* type) {
    if (!py::isinstance(wrapper, py::module_::import("openmm").attr(type)))
        throw py::type_error(std::string("expected an openmm.") + type);
    return reinterpret_cast<T*>(py::int_(wrapper.attr("this")).cast<uintptr_t>());
}

/** Binds spans to NumPy arrays, and holds references that keep the arrays alive. */
class ArrayViews {
public:
    template <class Row>
    void bindSpan(const py::dict& tables, const char* name, Span<Row>& span) {
        if (!tables.contains(name)) return;
        auto array = tables[name].cast<Array<Row>>();
        span = {array.data(), int(array.size())};
        arrays_.push_back(std::move(array));
    }

private:
    std::vector<py::object> arrays_;
};

/** A System's forces in precision S: the fused terms, and a Context pool for the other forces. */
template <class S>
struct ForceEngine {
    ForceEngine(int atomCount, const py::dict& terms, const py::list& contexts, int threadCount);

    /** Creates the executor for one call. KeyboardInterrupt cancels it. */
    ParallelExecutor createExecutor() const;

    Potential<S> potential;
    std::unique_ptr<PeriodicForce> periodic;  ///< null without PME
    std::unique_ptr<ContextPool> pool;        ///< null if every force is fused
    int threadCount;

private:
    ArrayViews arrayViews_;
    py::list contexts_;
};

/** Owns the arrays that an Observables points to. */
struct ObservableTables {
    ObservableTables(const py::dict& tables, int recordedCount);
    Observables observables;

private:
    ArrayViews arrayViews_;
};

void bindForces(py::module_& module);
void bindFeedback(py::module_& module);
void bindObservables(py::module_& module);
void bindPaths(py::module_& module);
void bindSystems(py::module_& module);
void bindIntegrator(py::module_& module);

}  // namespace doob
