#include "Bindings.h"
#include "DeviceImage.h"
#include "ExpressionCompiler.h"
#include "openmm/internal/CMAPTorsionForceImpl.h"
#include "openmm/internal/NonbondedForceImpl.h"

namespace doob {

template <class S>
ForceEngine<S>::ForceEngine(int atomCount, const py::dict& terms, const py::list& contexts,
                            int threadCount)
    : threadCount(threadCount), contexts_(contexts) {
    potential.atomCount = atomCount;
    potential.forEachTable(
        [&](const char* name, auto& span) { arrayViews_.bindSpan(terms, name, span); });
    EwaldTables ewald;
    arrayViews_.bindSpan(terms, "ewald", ewald.settings);
    arrayViews_.bindSpan(terms, "ewald_atoms", ewald.atoms);
    arrayViews_.bindSpan(terms, "ewald_exceptions", ewald.exceptions);
    arrayViews_.bindSpan(terms, "screening_coefficients", ewald.screeningCoefficients);
    arrayViews_.bindSpan(terms, "influence", ewald.influence);
    if (ewald.settings.size) periodic = std::make_unique<PeriodicForce>(ewald);
    if (contexts.empty()) return;
    std::vector<OpenMM::Context*> pointers;
    for (py::handle context : contexts)
        pointers.push_back(unwrapSwigObject<OpenMM::Context>(context, "Context"));
    pool = std::make_unique<ContextPool>(std::move(pointers));
    this->threadCount = pool->getContextCount();
}

template <class S>
ParallelExecutor ForceEngine<S>::createExecutor() const {
    return ParallelExecutor(threadCount, [] {
        py::gil_scoped_acquire gil;
        if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    });
}

template struct ForceEngine<float>;
template struct ForceEngine<double>;

namespace {

template <class S>
py::ssize_t getBatchSize(const ForceEngine<S>& engine, const Array<S>& positions) {
    if (positions.ndim() != 3 || positions.shape(1) != engine.potential.atomCount ||
        positions.shape(2) != 3)
        throw py::value_error("expected an array of shape (batch, " +
                              std::to_string(engine.potential.atomCount) + ", 3), got " +
                              std::string(py::str(positions.attr("shape"))));
    return positions.shape(0);
}

template <class S>
py::tuple computeForces(const ForceEngine<S>& engine, const Array<S>& positions) {
    const py::ssize_t count = getBatchSize(engine, positions),
                      atomCount = engine.potential.atomCount;
    Array<S> energies(count), forces({count, atomCount, py::ssize_t(3)});
    S *e = energies.mutable_data(), *f = forces.mutable_data();
    ParallelExecutor executor = engine.createExecutor();
    {
        py::gil_scoped_release released;
        computeFusedForces(engine.potential, positions.data(), count, e, f, executor);
        if (engine.periodic)
            addPeriodicForces(*engine.periodic, positions.data(), count, e, f, executor);
        if (engine.pool)
            addPooledForces(*engine.pool, atomCount, positions.data(), count, e, f, executor);
    }
    return py::make_tuple(energies, forces);
}

template <class S>
Array<S> computeHessianVector(const ForceEngine<S>& engine, const Array<S>& positions,
                              const Array<S>& vectors) {
    const py::ssize_t count = getBatchSize(engine, positions),
                      atomCount = engine.potential.atomCount;
    if (getBatchSize(engine, vectors) != count)
        throw py::value_error("vectors has batch size " + std::to_string(vectors.shape(0)) +
                              ", expected " + std::to_string(count));
    Array<S> products({count, atomCount, py::ssize_t(3)});
    S* productData = products.mutable_data();
    ParallelExecutor executor = engine.createExecutor();
    {
        py::gil_scoped_release released;
        computeFusedHessianVector(engine.potential, positions.data(), vectors.data(), count,
                                  productData, executor);
    }
    return products;
}

template <class S>
void bindEngine(py::module_& module, const char* name) {
    PYBIND11_NUMPY_DTYPE(Bond<S>, i, j, length, k);
    PYBIND11_NUMPY_DTYPE(Angle<S>, i, j, l, angle, k);
    PYBIND11_NUMPY_DTYPE(Torsion<S>, i, j, k, l, coefficientOffset, maxPeriodicity, constant);
    PYBIND11_NUMPY_DTYPE(FourierCoefficient<S>, cosine, sine);
    PYBIND11_NUMPY_DTYPE(NonbondedException<S>, i, j, coulomb, repulsion, attraction);
    PYBIND11_NUMPY_DTYPE(BornAtom<S>, neckType, charge, radius, offsetRadius, scaledRadius,
                         linearCoefficient, alpha, beta, gamma, surfaceCoefficient);
    PYBIND11_NUMPY_DTYPE(Neck<S>, peakDistance, peakValue, cutoff);
    PYBIND11_NUMPY_DTYPE(Solvent<S>, neckTypeCount, soluteCoefficient, solventCoefficient, kappa,
                         farFieldDistance, maxNeckCutoff);
    PYBIND11_NUMPY_DTYPE(Instruction<S>, opcode, destination, a, b, c, d, constant);
    py::class_<ForceEngine<S>>(module, name)
        .def(py::init<int, const py::dict&, const py::list&, int>())
        .def("compute_forces", computeForces<S>)
        .def("compute_fused_hessian_vector", computeHessianVector<S>)
        .def("estimate_microseconds",
             [](const ForceEngine<S>& self, bool periodic, bool pooled) {
                 return estimateMicroseconds(self.potential, periodic, pooled);
             })
        .def("create_image",
             [](const ForceEngine<S>& self, uintptr_t baseAddress) {
                 return py::bytes(createForcesImage(self.potential, baseAddress));
             })
        .def("compute_kernel_requirements",
             [](const ForceEngine<S>& self) { return computeKernelRequirements(self.potential); });
}

/** Returns the 16 bicubic coefficients of each CMAP patch, as OpenMM's platforms compute them. */
std::vector<std::vector<double>> computeCmapCoefficients(int size,
                                                         const std::vector<double>& energies) {
    std::vector<std::vector<double>> patches;
    OpenMM::CMAPTorsionForceImpl::calcMapDerivatives(size, energies, patches);
    return patches;
}

}  // namespace

void bindForces(py::module_& module) {
    PYBIND11_NUMPY_DTYPE(PairRange, i, begin, end);
    PYBIND11_NUMPY_DTYPE(CmapTorsion, i, j, k, l, m, n, o, q, parameterOffset, gridSize);
    PYBIND11_NUMPY_DTYPE(CustomTerm<1>, i, j, k, l, programOffset, instructionCount,
                         parameterOffset);
    PYBIND11_NUMPY_DTYPE(CustomTerm<2>, i, j, k, l, programOffset, instructionCount,
                         parameterOffset);
    PYBIND11_NUMPY_DTYPE(CustomTerm<3>, i, j, k, l, programOffset, instructionCount,
                         parameterOffset);
    PYBIND11_NUMPY_DTYPE(CustomTerm<4>, i, j, k, l, programOffset, instructionCount,
                         parameterOffset);
    PYBIND11_NUMPY_DTYPE(EwaldAtom, charge, halfSigma, twoRootEpsilon);
    PYBIND11_NUMPY_DTYPE(EwaldSettings, meshSize, cutoff, switchingDistance, alpha, box, inverseBox,
                         constantEnergy);
    py::class_<KernelRequirements>(module, "KernelRequirements")
        .def_readonly("term_mask", &KernelRequirements::termMask)
        .def_readonly("force_scratch_size", &KernelRequirements::forceScratchSize)
        .def_readonly("path_scratch_size", &KernelRequirements::pathScratchSize)
        .def_readonly("slot_scratch_size", &KernelRequirements::slotScratchSize);
    bindEngine<float>(module, "SingleForceEngine");
    bindEngine<double>(module, "DoubleForceEngine");
    module.def("compile_expression",
               [](const std::string& text, const std::vector<std::string>& variables,
                  const std::vector<std::string>& parameters,
                  const std::map<std::string, double>& constants) {
                   const auto program = compileExpression(text, variables, parameters, constants);
                   return Array<Instruction<double>>(program.size(), program.data());
               });
    module.def("compute_cmap_coefficients", computeCmapCoefficients);
    module.def("compute_dispersion_correction", [](py::handle system, py::handle force) {
        return OpenMM::NonbondedForceImpl::calcDispersionCorrection(
            *unwrapSwigObject<OpenMM::System>(system, "System"),
            *unwrapSwigObject<OpenMM::NonbondedForce>(force, "NonbondedForce"));
    });
    module.attr("BATCH_SOURCE") = BATCH_SOURCE;
    module.def("get_instruction_set", [] { return getKernels().name; });
}

}  // namespace doob
