#include <cstring>

#include "Bindings.h"
#include "DeviceImage.h"
#include "FeedbackTables.h"
#include "MassWeightedGuide.h"
#include "Thermostats.h"

namespace doob {

namespace {

/** Owns the arrays that a Dynamics points to. Each launch adds its own step count and buffers. */
class PathJob {
public:
    /** `control` holds a model's guide or feedback law with its step_count, or is empty. */
    PathJob(const ForceEngine<float>& engine, const py::dict& settings, const py::dict& control,
            const ObservableTables& observableTables)
        : engine(engine), masses(settings["masses"].cast<std::vector<double>>()) {
        const double stepSize = settings["step_size"].cast<double>(),
                     kT = settings["kt"].cast<double>();
        dynamics.potential = engine.potential;
        arrayViews.bindSpan(settings, "masses", dynamics.masses);
        arrayViews.bindSpan(settings, "constraints", dynamics.constraints);
        arrayViews.bindSpan(settings, "cluster_ends", dynamics.clusterEnds);
        arrayViews.bindSpan(control, "atoms", dynamics.guidedAtoms);
        dynamics.observables = observableTables.observables;
        dynamics.stepSize = stepSize;
        dynamics.kT = kT;
        dynamics.comRemovalInterval = settings["com_removal_interval"].cast<int>();
        dynamics.order = settings["order"].cast<int>();
        dynamics.dimensionCount = settings["dimension_count"].cast<int>();
        dynamics.evaluatesEnergies = settings["evaluates_energies"].cast<bool>();
        thermostats = makeThermostats<float>(
            masses, HeatBath(dynamics.order, kT, settings["friction"].cast<double>(), stepSize));
        dynamics.thermostats = {thermostats.data(), int(thermostats.size())};
        if (!control.empty()) dynamics.stepCount = control["step_count"].cast<int>();
        if (control.contains("gains")) readGuide(control, dynamics.stepCount * stepSize);
        if (control.contains("feedback_law")) readFeedback(control["feedback_law"]);
    }

    bool isGaussian() const { return dynamics.initialStdDevs.size > 0; }

    /**
     * Returns the log normalization constant of the density of one step's positions (first order)
     * or velocities (second order).
     */
    double computeLogNoiseScale() const {
        if (dynamics.constraints.size > 0) return NAN;  // constrained paths have no density
        const double unit = std::sqrt(2 * M_PI) * (dynamics.order == 1 ? dynamics.stepSize : 1);
        double sum = 0;
        for (const auto& atom : thermostats)
            if (atom.noiseScale > 0) sum += std::log(unit * atom.noiseScale);
        return sum * dynamics.dimensionCount;
    }

    void run(const py::dict& launch) const {
        PathsLayout layout{dynamics, {}, {}};
        applyLaunch(launch, layout);
        ParallelExecutor executor = engine.createExecutor();
        py::gil_scoped_release released;
        runPaths(layout.dynamics, engine.periodic.get(), engine.pool.get(), layout.buffers,
                 executor);
    }

    py::bytes createImage(uintptr_t baseAddress) const {
        return createPathsImage(dynamics, baseAddress);
    }

    /** Returns the layout for one launch on the device that holds `image`. */
    static py::bytes createLaunchLayout(std::string_view image, const py::dict& launch) {
        PathsLayout layout;
        std::memcpy(&layout, image.data(), sizeof(layout));
        applyLaunch(launch, layout);
        return {reinterpret_cast<const char*>(&layout), sizeof(layout)};
    }

private:
    /** `launch` holds the parameters that vary between calls, and the address of each buffer. */
    static void applyLaunch(const py::dict& launch, PathsLayout& layout) {
        Dynamics& dynamics = layout.dynamics;
        dynamics.key = {launch["seed"].cast<uint64_t>(), launch["stream"].cast<uint32_t>()};
        dynamics.stepCount = launch["step_count"].cast<int>();
        dynamics.frameStride = launch["frame_stride"].cast<int>();
        dynamics.stopMask = launch["stop_mask"].cast<unsigned>();
        layout.buffers.count = launch["walker_count"].cast<int>();
        layout.buffers.forEachBuffer(dynamics, [&](const char* name, auto*& rows, size_t) {
            if (launch.contains(name))
                rows =
                    reinterpret_cast<std::decay_t<decltype(rows)>>(launch[name].cast<uintptr_t>());
        });
    }

    void readGuide(const py::dict& control, double duration) {
        std::vector<double> guidedMasses;
        for (int atom : dynamics.guidedAtoms) guidedMasses.push_back(masses.at(atom));
        const auto gains = control["gains"].cast<py::array>();
        const int knotCount = gains.ndim() < 2 ? 0 : gains.shape(gains.ndim() - 2);
        if (knotCount < 2 || knotCount > MAX_GAIN_KNOTS ||
            gains.shape(gains.ndim() - 1) != GAIN_COUNT)
            throw py::value_error("gains has shape " + std::string(py::str(gains.attr("shape"))) +
                                  ", expected (..., 2 to " + std::to_string(MAX_GAIN_KNOTS) + ", " +
                                  std::to_string(GAIN_COUNT) + ")");
        guide.emplace(toFlatVector<int>(control["group_ends"]), guidedMasses,
                      toFlatVector<double>(control["schedule"]), knotCount,
                      control["uses_alignment"].cast<bool>(), duration);
        dynamics.guide = guide->getView();
    }

    void readFeedback(py::object owner) {
        const auto& law = owner.cast<const FeedbackTables&>();
        if (!law.isConsistent(dynamics.guidedAtoms.size) || law.stepCount != dynamics.stepCount)
            throw py::value_error("the feedback tables are inconsistent with " +
                                  std::to_string(dynamics.guidedAtoms.size) + " guided atoms and " +
                                  std::to_string(dynamics.stepCount) + " steps");
        feedback = std::move(owner);
        means.assign(law.means.begin(), law.means.end());
        if (law.gaussian)
            initialStdDevs.assign(law.initialStdDevs.begin(), law.initialStdDevs.end());
        dynamics.feedback = law.getView(means.data());
        dynamics.initialStdDevs = {initialStdDevs.data(), int(initialStdDevs.size())};
    }

    const ForceEngine<float>& engine;
    const std::vector<double> masses;
    ArrayViews arrayViews;
    Dynamics dynamics{};
    std::vector<Thermostat<float>> thermostats;
    std::optional<MassWeightedGuide<float>> guide;
    py::object feedback;
    std::vector<float> means, initialStdDevs;
};

}  // namespace

void bindPaths(py::module_& module) {
    PYBIND11_NUMPY_DTYPE(Constraint<float>, i, j, lengthSquared, weightI, weightJ);
    py::class_<PathJob>(module, "PathJob")
        .def(py::init<const ForceEngine<float>&, const py::dict&, const py::dict&,
                      const ObservableTables&>(),
             py::keep_alive<1, 2>(), py::keep_alive<1, 5>())
        .def_property_readonly("is_gaussian", &PathJob::isGaussian)
        .def_property_readonly("log_noise_scale", &PathJob::computeLogNoiseScale)
        .def("run", &PathJob::run)
        .def("create_image", &PathJob::createImage)
        .def_static("create_launch_layout", &PathJob::createLaunchLayout);
}

}  // namespace doob
