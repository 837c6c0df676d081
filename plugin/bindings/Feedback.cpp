#include "Bindings.h"
#include "FeedbackTables.h"

namespace doob {

namespace {

FeedbackTables readFeedback(const py::kwargs& fields) {
    FeedbackTables law;
    law.gaussian = fields["is_gaussian"].cast<bool>();
    law.order = fields["order"].cast<int>();
    law.dimensionCount = fields["dimension_count"].cast<int>();
    law.blockSize = fields["block_size"].cast<int>();
    law.inputCount = fields["input_count"].cast<int>();
    law.stepCount = fields["step_count"].cast<int>();
    law.duration = fields["duration"].cast<double>();
    law.accelerationScale = fields["acceleration_scale"].cast<double>();
    law.knots = toFlatVector<int>(fields["knots"]);
    law.rows = toFlatVector<float>(fields["rows"]);
    law.means = toFlatVector<double>(fields["means"]);
    law.initialStdDevs = toFlatVector<double>(fields["initial_std_devs"]);
    return law;
}

template <class T>
auto createArrayGetter(std::vector<T> FeedbackTables::* member) {
    return [member](const FeedbackTables& law) {
        return Array<T>((law.*member).size(), (law.*member).data());
    };
}

}  // namespace

void bindFeedback(py::module_& module) {
    py::class_<FeedbackTables>(module, "Feedback")
        .def(py::init(&readFeedback))
        .def_readonly("dimension_count", &FeedbackTables::dimensionCount)
        .def_readonly("block_size", &FeedbackTables::blockSize)
        .def_readonly("step_count", &FeedbackTables::stepCount)
        .def_property_readonly("knots", createArrayGetter(&FeedbackTables::knots))
        .def_property_readonly("rows", createArrayGetter(&FeedbackTables::rows))
        .def_property_readonly("means", createArrayGetter(&FeedbackTables::means));
}

}  // namespace doob
