// OpenMM's SWIG wrapper owns each DoobIntegrator, so its methods are free functions here.
#include <sstream>

#include "Bindings.h"
#include "DoobIntegrator.h"
#include "openmm/CompoundIntegrator.h"
#include "openmm/serialization/XmlSerializer.h"

namespace doob {

namespace {

/** The wrapper's pointer can dangle, so it is dereferenced only if it is registered. */
DoobIntegrator& getIntegrator(py::handle wrapper) {
    auto* pointer = unwrapSwigObject<OpenMM::Integrator>(wrapper, "Integrator");
    if (!findInstanceId(pointer)) throw py::type_error("this integrator is not a DoobIntegrator");
    return *static_cast<DoobIntegrator*>(pointer);
}

/** Whether `parent` is a CompoundIntegrator that owns `member`, at any depth. */
bool containsIntegrator(const OpenMM::Integrator& parent, const void* member) {
    auto* compound = dynamic_cast<const OpenMM::CompoundIntegrator*>(&parent);
    for (int i = 0; compound && i < compound->getNumIntegrators(); i++) {
        const OpenMM::Integrator& child = compound->getIntegrator(i);
        if (&child == member || containsIntegrator(child, member)) return true;
    }
    return false;
}

template <class Result, class... Arguments>
auto wrapMethod(Result (DoobIntegrator::*member)(Arguments...)) {
    return [member](py::handle self, Arguments... values) {
        return (getIntegrator(self).*member)(values...);
    };
}

template <class Result>
auto wrapMethod(Result (DoobIntegrator::*member)() const) {
    return [member](py::handle self) -> Result { return (getIntegrator(self).*member)(); };
}

/** Converts the dict that Python's integrator package builds from a model. */
Control readControl(const py::dict& model) {
    Control control;
    control.duration = model["duration"].cast<double>();
    control.order = model["order"].cast<int>();
    if (!model.contains("channels")) return control;
    for (const auto& [name, element, elementMass, trainingMass] :
         model["solute"].cast<std::vector<std::tuple<std::string, std::string, double, double>>>())
        control.solute.atoms.push_back({name, element, elementMass, trainingMass});
    control.solute.bonds = toFlatVector<int>(model["bonds"]);
    control.guidedAtoms = toFlatVector<int>(model["atoms"]);
    control.usesAlignment = model["uses_alignment"].cast<bool>();
    control.endpointsJson = model["endpoints_json"].cast<std::string>();
    for (py::handle channelData : model["channels"]) {
        Control::Channel& channel = control.channels.emplace_back();
        channel.weight = channelData["weight"].cast<double>();
        if (channelData.contains("feedback_law")) {
            channel.feedback = channelData["feedback_law"].cast<FeedbackTables>();
        } else {
            channel.solventPositionGain = channelData["solvent_position_gain"].cast<double>();
            channel.schedule = toFlatVector<double>(channelData["schedule"]);
            channel.gains = toFlatVector<double>(channelData["gains"]);
        }
    }
    if (control.hasFeedback()) return control;
    control.groupEnds = toFlatVector<int>(model["group_ends"]);
    control.ancestors = toFlatVector<int>(model["ancestors"]);
    control.maxEdgeLength = model["max_edge_length"].cast<double>();
    return control;
}

std::string createXml(const py::dict& model, std::vector<int> particles, double temperature,
                      double friction, double stepSize) {
    const DoobIntegrator integrator(readControl(model), std::move(particles), temperature, friction,
                                    stepSize);
    std::ostringstream xml;
    OpenMM::XmlSerializer::serialize<OpenMM::Integrator>(&integrator, "Integrator", xml);
    return xml.str();
}

Array<double> getSolutePositions(py::handle self, py::handle ancestors, py::handle targets) {
    const auto x = getIntegrator(self).getUnwrappedSolutePositions(toFlatVector<int>(ancestors),
                                                                   toFlatVector<double>(targets));
    return Array<double>({py::ssize_t(x.size()), py::ssize_t(3)}, &x[0].x);
}

/** Returns each channel's tables bound to `system`, in the format of Python's model package. */
py::list getChannelTables(py::handle self, py::handle system) {
    using namespace py::literals;
    using Shape = std::vector<py::ssize_t>;
    const DoobIntegrator& integrator = getIntegrator(self);
    const Control& control = integrator.getControl();
    const BoundControl boundControl(control, {},
                                    *unwrapSwigObject<OpenMM::System>(system, "System"),
                                    integrator.getRequestedParticles());
    const py::ssize_t atomCount = control.guidedAtoms.size();
    auto toArray = [](const auto& values) { return py::array(values.size(), values.data()); };
    py::list channels;
    for (size_t i = 0; i < control.channels.size(); i++) {
        if (control.hasFeedback()) {
            channels.append(
                py::dict("atoms"_a = toArray(boundControl.getParticleIndices(control.guidedAtoms)),
                         "feedback_law"_a = FeedbackTables(boundControl.getFeedback(i))));
            continue;
        }
        const GuideTerm term = boundControl.createGuideTerms(i, control.guidedAtoms)[0];
        channels.append(py::dict(
            "atoms"_a = toArray(term.particles), "group_ends"_a = control.groupEnds,
            "uses_alignment"_a = control.usesAlignment,
            "ancestors"_a = toArray(control.ancestors).reshape(Shape{-1, atomCount}),
            "schedule"_a = toArray(control.channels[i].schedule)
                               .reshape(Shape{-1, POLYNOMIAL_COEFFICIENT_COUNT, 2, atomCount, 3}),
            "gains"_a = toArray(term.gains).reshape(Shape{-1, GAIN_COUNT})));
    }
    return channels;
}

}  // namespace

void bindIntegrator(py::module_& parent) {
    registerSerialization();
    registerReferenceKernels();
    py::module_ module = parent.def_submodule("integrator");
    module.def("create_xml", createXml);
    module.def("is_doob_integrator", [](py::handle self) {
        return findInstanceId(unwrapSwigObject<OpenMM::Integrator>(self, "Integrator")) != 0;
    });
    module.def("find_instance_id",
               [](uintptr_t address) { return findInstanceId(reinterpret_cast<void*>(address)); });
    module.def("contains_integrator", [](py::handle parent, uintptr_t address) {
        return containsIntegrator(*unwrapSwigObject<OpenMM::Integrator>(parent, "Integrator"),
                                  reinterpret_cast<void*>(address));
    });
    module.def("get_temperature", wrapMethod(&DoobIntegrator::getTemperature));
    module.def("set_temperature", wrapMethod(&DoobIntegrator::setTemperature));
    module.def("get_friction", wrapMethod(&DoobIntegrator::getFriction));
    module.def("set_friction", wrapMethod(&DoobIntegrator::setFriction));
    module.def("get_seed", wrapMethod(&DoobIntegrator::getRandomNumberSeed));
    module.def("set_seed", wrapMethod(&DoobIntegrator::setRandomNumberSeed));
    module.def("get_channel_count", wrapMethod(&DoobIntegrator::getNumChannels));
    module.def("get_channel", wrapMethod(&DoobIntegrator::getChannel));
    module.def("get_path_time", wrapMethod(&DoobIntegrator::getPathTime));
    module.def("get_path_step_count", wrapMethod(&DoobIntegrator::getPathSteps));
    module.def("get_remaining_step_count", wrapMethod(&DoobIntegrator::getStepsLeft));
    module.def("get_path_statistics", wrapMethod(&DoobIntegrator::getPathStatistics));
    module.def("start_path", wrapMethod(&DoobIntegrator::startPath));
    module.def("emulate_batch_path", wrapMethod(&DoobIntegrator::emulateBatchPath));
    module.def("get_max_energy", wrapMethod(&DoobIntegrator::getMaxEnergy));
    module.def("get_control", wrapMethod(&DoobIntegrator::getControl),
               py::return_value_policy::reference);
    module.def("get_control_force_group",
               [](py::handle self) { return getIntegrator(self).getControlSource().forceGroup; });
    module.def("set_control_source", [](py::handle self, int group, bool containsGuide) {
        getIntegrator(self).setControlSource({group, containsGuide});
    });
    module.def("get_particle_indices",
               [](py::handle self) { return getIntegrator(self).getBoundControl().particles; });
    module.def("is_periodic",
               [](py::handle self) { return getIntegrator(self).getBoundControl().periodic; });
    module.def("get_channel_tables", getChannelTables);
    module.def("set_solute_positions", wrapMethod(&DoobIntegrator::setSolutePositions));
    module.def("get_solute_positions", getSolutePositions);
    module.def("find_bond_differences", [](py::handle bonds, py::handle system) {
        return findBondDifferences(toFlatVector<int>(bonds),
                                   *unwrapSwigObject<OpenMM::System>(system, "System"));
    });
    module.attr("TIME_PARAMETER") = TIME_PARAMETER;
    module.attr("CHANNEL_PARAMETER") = CHANNEL_PARAMETER;

    py::class_<Control>(module, "Control")
        .def_readonly("duration", &Control::duration)
        .def_property_readonly("has_guide", &Control::hasGuide)
        .def_property_readonly("is_gaussian", &Control::isGaussian)
        .def_readonly("order", &Control::order)
        .def_readonly("guided_atoms", &Control::guidedAtoms)
        .def_readonly("endpoints_json", &Control::endpointsJson);
    py::class_<PathStatistics>(module, "PathStatistics")
        .def_readonly("log_weight", &PathStatistics::logWeight)
        .def_readonly("control_cost", &PathStatistics::controlCost);
}

}  // namespace doob
