// Multithreaded evaluation of batches with the SIMD kernels and the Context pool.
#pragma once

#include "ContextPool.h"
#include "EwaldSum.h"
#include "Kernels.h"
#include "ParallelExecutor.h"

namespace doob {

/** Computes the energies and forces of the fused terms. */
template <class S>
void computeFusedForces(const Potential<S>& potential, const S* positions, size_t count,
                        S* energies, S* forces, ParallelExecutor& executor);

/** Computes the Hessian-vector product of the fused terms for each configuration. */
template <class S>
void computeFusedHessianVector(const Potential<S>& potential, const S* positions, const S* vectors,
                               size_t count, S* products, ParallelExecutor& executor);

/** Adds the energies and forces evaluated by the Context pool. */
template <class S>
void addPooledForces(ContextPool& pool, int atomCount, const S* positions, size_t count,
                     S* energies, S* forces, ParallelExecutor& executor);

/** Adds the energies and forces of a periodic NonbondedForce. */
template <class S>
void addPeriodicForces(const PeriodicForce& periodic, const S* positions, size_t count, S* energies,
                       S* forces, ParallelExecutor& executor);

/** Estimates the single-core time of one force evaluation. The estimate is machine-independent. */
template <class S>
double estimateMicroseconds(const Potential<S>& potential, bool periodic, bool pooled);

/** Writes one observation for each of `count` configurations. */
void observeConfigurations(const Observables& observables, int atomCount, const float* positions,
                           size_t count, float* observations);

/** Integrates all paths of the batch. `periodic` and `pool` may be null. */
void runPaths(const Dynamics& dynamics, const PeriodicForce* periodic, ContextPool* pool,
              const PathBuffers& buffers, ParallelExecutor& executor);

}  // namespace doob
