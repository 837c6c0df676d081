#include "Bindings.h"

namespace doob {

ObservableTables::ObservableTables(const py::dict& tables, int recordedCount) {
    observables.recordedCount = recordedCount;
    observables.forEachTable(
        [&](const char* name, auto& span) { arrayViews_.bindSpan(tables, name, span); });
}

namespace {

Array<float> observe(const ObservableTables& tables, const Array<float>& positions) {
    if (positions.ndim() != 3 || positions.shape(2) != 3)
        throw py::value_error("positions must have shape (count, atoms, 3)");
    const py::ssize_t count = positions.shape(0), atomCount = positions.shape(1);
    Array<float> observations({count, py::ssize_t(tables.observables.recordedCount + 1)});
    float* output = observations.mutable_data();
    {
        py::gil_scoped_release released;
        observeConfigurations(tables.observables, atomCount, positions.data(), count, output);
    }
    return observations;
}

}  // namespace

void bindObservables(py::module_& module) {
    PYBIND11_NUMPY_DTYPE(CollectiveVariable, kind, i, j, k, l);
    PYBIND11_NUMPY_DTYPE(RmsdDefinition, firstAtom, atomCount, firstGroup, groupCount, isSuperposed,
                         axisCount);
    PYBIND11_NUMPY_DTYPE(ReferenceAtom, atom, x, y, z);
    PYBIND11_NUMPY_DTYPE(SymmetryGroup, firstAtom, atomCount, permutationCount, firstTerm,
                         termCount);
    PYBIND11_NUMPY_DTYPE(MismatchTerm, i, j, k, l, cosine, sine, chiralityPenalty);
    PYBIND11_NUMPY_DTYPE(Contact, i, j, cutoff, steepness);
    PYBIND11_NUMPY_DTYPE(Interval, variable, low, width);
    py::class_<ObservableTables>(module, "ObservableTables")
        .def(py::init<const py::dict&, int>())
        .def("observe", observe);
}

}  // namespace doob
