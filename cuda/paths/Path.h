// Integrates complete Langevin or Brownian paths, in single precision.
//
// The ExecutionPolicy is either a SIMD vector with one path per lane, or a block of device threads
// that share one path. It provides the number type Real and these functions:
//
//   load(rows, length, destination)
//   store(source, length, pitch, rows), storeScalar(value, pitch, rows)
//   storeIf(mask, source, length, rows)   stores only the rows whose mask is positive
//   addAccumulators(sums, rows)      adds three values to each path's three doubles
//   generateNormals(key, step, count, destination)    may write three entries past `count`
//   isStepMultiple(step, interval)   1 if stepOffset + step is a multiple of interval, or else 0
//   computeForces(x, f)              returns the energy
//   isCancelled()                    whether cancellation was requested
#pragma once

#include "../observables/Observer.h"
#include "Dynamics.h"

namespace doob {

template <class ExecutionPolicy>
class Path {
public:
    using Real = typename ExecutionPolicy::Real;
    using Vector = Vec<Real>;
    using StepFunctions = Step<Real, float>;

    DOOB_INLINE Path(const Dynamics& dynamics, const PathBuffers& buffers, ExecutionPolicy& policy,
                     ScratchAllocator scratch)
        : dynamics(dynamics),
          buffers(buffers),
          policy(policy),
          atomCount(dynamics.potential.atomCount) {
        Vector** arrays[] = {&x, &v, &f, &unconstrained, &constrained, &workspace.x, &workspace.v};
        DOOB_UNROLL
        for (int i = 0; i < 7; i++) *arrays[i] = scratch.allocate<Vector>(atomCount);
        noise = scratch.allocate<Vector>(atomCount + 1);
        workspace.rotation = scratch.allocate<typename StepFunctions::Matrix>(1);
        workspace.scheduleValues = scratch.allocate<float>(6 * dynamics.guide.atomCount);
        workspace.scheduleRates = scratch.allocate<float>(6 * dynamics.guide.atomCount);
        gainKnots = scratch.allocate<Real>(dynamics.guide.gainKnotCount * GAIN_COUNT);
        state = scratch.allocate<Real>(3 * dynamics.feedback.coordinateCount);
        nextState = scratch.allocate<Real>(2 * dynamics.feedback.coordinateCount);
        policy.load(buffers.startPositions, 3 * atomCount, &x->x);
    }

    DOOB_INLINE void run() {
        policy.load(buffers.gains, dynamics.guide.gainKnotCount * GAIN_COUNT, gainKnots);
        Real maxEnergy(-1e38);
        for (int step = 0, frame = 0;; step++) {
            const Real energy = policy.computeForces(x, f);
            maxEnergy = clampMin(energy, maxEnergy);
            if (step == 0) initializeVelocities();
            if (isFrameStep(step)) {
                recordFrame(frame, energy);
                if constexpr (ExecutionPolicy::OBSERVES)
                    if (buffers.observations && !observeFrame(frame, energy)) return;
                frame++;
            }
            if (step == dynamics.stepCount) return storeResults(maxEnergy);
            if (!pollCancellation(step)) return;
            advanceStep(step);
        }
    }

protected:
    DOOB_INLINE bool isFrameStep(int step) const {
        return step % dynamics.frameStride == 0 || step == dynamics.stepCount;
    }

    /**
     * Periodically flushes the accumulators to double precision and polls for cancellation. Returns
     * false if cancelled.
     */
    DOOB_INLINE bool pollCancellation(int step) {
        if (step % 16 == 0) flushAccumulators();
        return (step % 16 != 0 && atomCount < 500) || !policy.isCancelled();
    }

    DOOB_INLINE void storeResults(const Real& maxEnergy) {
        flushAccumulators();
        policy.storeScalar(maxEnergy, 1, buffers.maxEnergies);
        storeEndState(isRunning);
    }

    DOOB_INLINE void storeEndState(const Real& mask) {
        if (buffers.endPositions) policy.storeIf(mask, &x->x, 3 * atomCount, buffers.endPositions);
        if (buffers.endVelocities)
            policy.storeIf(mask, &v->x, 3 * atomCount, buffers.endVelocities);
    }

    DOOB_INLINE void recordFrame(int frame, const Real& energy) {
        const size_t frameCount = dynamics.getFrameCount(), coordinateCount = 3 * atomCount;
        Vector kineticEnergy = Vector::zero();
        DOOB_PARALLEL_FOR (i, atomCount)
            kineticEnergy.x += dot(v[i], v[i]) * (dynamics.masses[i] / 2);
        StepFunctions::sumOverThreads(&kineticEnergy, 1, nullptr);
        const size_t pitch = frameCount * coordinateCount, offset = frame * coordinateCount;
        if (buffers.positions)
            policy.store(&x->x, coordinateCount, pitch, buffers.positions + offset);
        if (buffers.velocities)
            policy.store(&v->x, coordinateCount, pitch, buffers.velocities + offset);
        policy.storeScalar(energy, frameCount, buffers.energies + frame);
        policy.storeScalar(kineticEnergy.x, frameCount, buffers.kineticEnergies + frame);
    }

    /** Calls visit(i, flatIndex) for each feedback coordinate i and its index in (atoms × 3). */
    template <class Visit>
    DOOB_INLINE void forEachCoordinate(Visit visit) {
        const int dimensionCount = dynamics.feedback.dimensionCount;
        DOOB_PARALLEL_FOR (k, dynamics.guidedAtoms.size)
            for (int axis = 0; axis < dimensionCount; axis++)
                visit(k * dimensionCount + axis, 3 * dynamics.guidedAtoms[k] + axis);
        DOOB_SYNC
    }

    const Dynamics& dynamics;
    const PathBuffers& buffers;
    ExecutionPolicy& policy;
    const int atomCount;
    Vector *x, *v, *f, *unconstrained, *constrained, *noise;
    Real *state, *nextState;  ///< the feedback inputs, and a buffer for their next values
    Vector accumulators = Vector::zero();  ///< this thread's partial sums

    Real isRunning = 1.0;

private:
    /** Records the observables and applies the stop condition. Returns whether any path continues.
     */
    DOOB_INLINE bool observeFrame(int frame, const Real& energy) {
        const size_t rowLength = dynamics.observables.recordedCount + 1;
        const Observer<ExecutionPolicy> observer{dynamics.observables, atomCount, x, unconstrained,
                                                 constrained};
        const Real label = observer.observe(policy, dynamics.getFrameCount() * rowLength,
                                            buffers.observations + frame * rowLength);
        if (dynamics.stopMask == 0) return true;
        const Real zero(0.0);
        Real isStopping = select(Real(-1e38) < energy, zero, isRunning);  // NaN also stops a path
        for (int state = 0; state < dynamics.observables.stateEnds.size; state++) {
            const Real difference = label - state;
            if (dynamics.stopMask >> state & 1)
                isStopping = select(difference * difference < Real(0.5), isRunning, isStopping);
        }
        if (anyGreater(isStopping, zero)) stopPaths(isStopping, frame);
        return anyGreater(isRunning, zero);
    }

    /**
     * Other SIMD lanes may continue. NaN positions mark the later frames of the stopped ones, and
     * exclude them from the forces that are evaluated lane by lane.
     */
    DOOB_INLINE void stopPaths(const Real& isStopping, int frame) {
        const Real zero(0.0), nan = zero / zero, lastFrame(frame);
        storeEndState(isStopping);
        policy.storeIf(isStopping, &lastFrame, 1, buffers.lastFrames);
        isRunning = isRunning - isStopping;
        DOOB_PARALLEL_FOR (i, atomCount)
            x[i] = selectVector(zero < isStopping, Vector{nan, nan, nan}, x[i]);
    }

    DOOB_INLINE void advanceStep(int step) {
        const int removalInterval = dynamics.comRemovalInterval;
        if (removalInterval > 0)
            removeComMotion(removalInterval > 1 ? policy.isStepMultiple(step, removalInterval)
                                                : Real(1.0));
        generateNoise(step);
        if (dynamics.guidedAtoms.size > 0) applyControl(step);
        DOOB_PARALLEL_FOR (i, atomCount)
            StepFunctions::applyKick(dynamics.thermostats[i], f[i], &v[i]);
        if (dynamics.order == 2) applyVelocityConstraints();
        Real noiseSquaredSum(0.0);
        DOOB_PARALLEL_FOR (i, atomCount) {
            constrained[i] = unconstrained[i] =
                StepFunctions::updateVelocity(dynamics.thermostats[i], noise[i], &v[i]);
            if (dynamics.masses[i] > 0) noiseSquaredSum += dot(noise[i], noise[i]);
        }
        accumulators.z += noiseSquaredSum;
        forEachCluster([&](auto cluster) { constrainDisplacements(cluster, x, constrained); });
        const float inverseStepSize = 1 / dynamics.stepSize;
        DOOB_PARALLEL_FOR (i, atomCount)
            StepFunctions::updatePosition(unconstrained[i], constrained[i], inverseStepSize, &x[i],
                                          &v[i]);
        DOOB_SYNC
    }

    DOOB_INLINE void generateNoise(unsigned long long step) {
        policy.generateNormals(dynamics.key, step, 3 * atomCount, &noise->x);
        for (int axis = dynamics.dimensionCount; axis < 3; axis++)
            DOOB_PARALLEL_FOR (i, atomCount) (&noise[i].x)[axis] = Real(0.0);
        DOOB_SYNC
    }

    DOOB_INLINE void applyControl(int step) {
        dynamics.guide.atomCount > 0 ? applyGuide(step) : applyFeedback(step);
        Real logWeight(0.0), cost(0.0);
        DOOB_PARALLEL_FOR (k, dynamics.guidedAtoms.size) {
            const int i = dynamics.guidedAtoms[k];
            StepFunctions::shiftNoise(dynamics.thermostats[i], workspace.x[k], &noise[i],
                                      &logWeight, &cost);
        }
        accumulators.x += logWeight;
        accumulators.y += cost;
        DOOB_SYNC
    }

    /** Writes each guided atom's control acceleration to workspace.x, as applyFeedback does. */
    DOOB_INLINE void applyGuide(int step) {
        const Guide<float>& guide = dynamics.guide;
        const float progress = float(step) / dynamics.stepCount;
        Real gains[GAIN_COUNT];
        StepFunctions::evaluateSchedule(guide, progress, workspace.scheduleValues,
                                        workspace.scheduleRates);
        StepFunctions::interpolateGains(guide, gainKnots, progress, gains);
        DOOB_PARALLEL_FOR (k, guide.atomCount) {
            workspace.x[k] = x[dynamics.guidedAtoms[k]];
            workspace.v[k] = v[dynamics.guidedAtoms[k]];
        }
        DOOB_SYNC
        StepFunctions::computeGuideControl(guide, gains, workspace);
    }

    DOOB_INLINE void applyFeedback(int step) {
        const Feedback<float>& law = dynamics.feedback;
        forEachCoordinate([&](int i, int flatIndex) {
            float mean[2];
            StepFunctions::evaluateMeanPath(law, step, i, mean);
            state[i] = (&x->x)[flatIndex] - mean[0];
            state[law.coordinateCount + i] = (&v->x)[flatIndex] - mean[1];
        });
        const auto interval = StepFunctions::findKnotInterval(law, step);
        DOOB_PARALLEL_FOR (k, dynamics.guidedAtoms.size) {
            workspace.x[k] = Vector::zero();
            for (int axis = 0; axis < law.dimensionCount; axis++)
                (&workspace.x[k].x)[axis] = StepFunctions::computeFeedbackOutput(
                    law, interval, 0, k * law.dimensionCount + axis, 0, state);
        }
    }

    /**
     * Loads the given velocities, or samples the Maxwell-Boltzmann distribution and shifts them
     * back by half a step, as the leapfrog scheme requires.
     */
    DOOB_INLINE void initializeVelocities() {
        if (buffers.startVelocities)
            return policy.load(buffers.startVelocities, 3 * atomCount, &v->x);
        generateNoise(~0ull);
        DOOB_PARALLEL_FOR (i, atomCount) {
            const float mass = dynamics.masses[i];
            v[i] = noise[i] * sqrt(Real(mass > 0 ? dynamics.kT / mass : 0));
            StepFunctions::applyKick(dynamics.thermostats[i], f[i] * -0.5, &v[i]);
        }
        applyVelocityConstraints();
        if (dynamics.comRemovalInterval > 0) removeComMotion(1.0);
    }

    DOOB_INLINE void applyVelocityConstraints() {
        forEachCluster(
            [&](auto cluster) { constrainVelocities(cluster, x, dynamics.stepSize, v); });
    }

    /**
     * A single thread iterates over all constraints together, for instruction-level parallelism.
     */
    template <class Visit>
    DOOB_INLINE void forEachCluster(Visit visit) {
        if (dynamics.constraints.size == 0) return;
        if constexpr (!ExecutionPolicy::THREADS_SHARE_PATH) return visit(dynamics.constraints);
        DOOB_SYNC
        DOOB_PARALLEL_FOR (k, dynamics.clusterEnds.size) {
            const int first = k > 0 ? dynamics.clusterEnds[k - 1] : 0;
            visit(dynamics.constraints.subspan(first, dynamics.clusterEnds[k] - first));
        }
        DOOB_SYNC
    }

    /** `mask` is 1 for the paths to change, and 0 for the others. */
    DOOB_INLINE void removeComMotion(const Real& mask) {
        if (!anyGreater(mask, Real(0.0))) return;
        Vector totals[2] = {Vector::zero(), Vector::zero()};  // momentum and mass
        DOOB_PARALLEL_FOR (i, atomCount) {
            totals[0] += v[i] * dynamics.masses[i];
            totals[1].x += Real(dynamics.masses[i]);
        }
        StepFunctions::sumOverThreads(totals, 2, nullptr);
        const Vector comVelocity = totals[0] * (mask / totals[1].x);
        DOOB_PARALLEL_FOR (i, atomCount)
            if (dynamics.masses[i] > 0) v[i] -= comVelocity;
    }

    DOOB_INLINE void flushAccumulators() {
        StepFunctions::sumOverThreads(&accumulators, 1, nullptr);
        policy.addAccumulators(accumulators, buffers.accumulators);
        accumulators = Vector::zero();
    }

    typename StepFunctions::Workspace workspace{};
    Real* gainKnots;
};

}  // namespace doob
