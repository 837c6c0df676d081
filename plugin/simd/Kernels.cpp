// Compiled once per instruction set, with DOOB_ISA as its name. This code must not instantiate
// standard containers: the linker could select that instantiation for code that runs on processors
// without the instruction set.
#include "EwaldMesh.h"
#include "EwaldPairs.h"
#include "ForceKernels.h"
#include "PathKernel.h"

#define DOOB_QUOTE(name) #name
#define DOOB_NAME(name) DOOB_QUOTE(name)

namespace doob::DOOB_ISA {

extern const Kernels KERNELS;
const Kernels KERNELS = {
    DOOB_NAME(DOOB_ISA),
    {SimdVector<float>::LANE_COUNT, computeSimdForces<float>, computeSimdHessianVector<float>},
    {SimdVector<double>::LANE_COUNT, computeSimdForces<double>, computeSimdHessianVector<double>},
    {addEwaldPairs, addEwaldMesh, addEwaldExceptions, pruneNeighborEntries},
    runSimdPaths,
    observeSimdConfigurations,
    generatePathNoise,
};

}  // namespace doob::DOOB_ISA
