// The SIMD kernels of one instruction set, and run-time dispatch between instruction sets.
#pragma once

#include <cstddef>
#include <cstdint>

#include "EwaldTables.h"
#include "paths/Dynamics.h"

namespace doob {

/**
 * Kernels for up to `laneCount` configurations, each a row of 3 × atomCount values.
 * `scratch` holds getScratchElementCount(atomCount) SIMD vectors, aligned to 64 bytes.
 */
template <class S>
struct ForceKernels {
    int laneCount;
    void (*computeForces)(const Potential<S>&, const S* positions, int count, S* energies,
                          S* forces, void* scratch);
    void (*computeHessianVector)(const Potential<S>&, const S* positions, const S* vectors,
                                 int count, S* products, void* scratch);
};

/** The add functions accumulate forces and return the energy. */
struct EwaldKernels {
    double (*addPairForces)(const EwaldTables&, const SortedAtoms&);
    double (*addMeshForces)(const EwaldTables&, const Mesh&, const SortedAtoms&);
    double (*addExceptionForces)(const EwaldTables&, const Vec<float>* x, Vec<float>* f);
    int (*pruneEntries)(const float* const* x, int sortedIndex, const Vec<float>* shifts,
                        float listCutoffSquared, const unsigned short* masks,
                        Span<NeighborEntry> candidates, NeighborEntry* kept);
};

/** Callbacks that the path kernel invokes during integration. */
struct PathCallbacks {
    void* context;
    bool (*isCancelled)(void* context);
    /** Null if every force is fused. The arrays hold one configuration per lane. */
    void (*addForces)(void* context, int count, float* positions, float* forces, float* energies);
};

struct Kernels {
    const char* name;
    ForceKernels<float> singlePrecision;
    ForceKernels<double> doublePrecision;
    EwaldKernels ewald;
    void (*runPaths)(const Dynamics&, const PathBuffers&, const PathCallbacks&, void* scratch);
    void (*observe)(const Observables&, int atomCount, const float* positions, int count,
                    float* observations, void* scratch);
    /** Generates the `count` standard normals that runPaths uses for one step of one path. */
    void (*generateNoise)(NoiseKey, uint32_t pathIndex, uint64_t step, int count, double* normals);
};

/**
 * Returns the kernels of the instruction set named by OPENMM_DOOB_SIMD, or by default the widest
 * that the processor supports.
 */
const Kernels& getKernels();

}  // namespace doob
