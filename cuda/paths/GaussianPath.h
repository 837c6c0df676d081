// Samples complete Gaussian paths (the paper's Algorithm 2), which do not depend on the forces.
#pragma once

#include "Path.h"

namespace doob {

/** The state is the deviation δ, which preserves widths far below the rounding error of x. */
template <class ExecutionPolicy>
class GaussianPath : Path<ExecutionPolicy> {
    using Base = Path<ExecutionPolicy>;
    using Base::dynamics, Base::policy, Base::atomCount, Base::x, Base::v, Base::f, Base::state;
    using typename Base::Real, typename Base::Vector;
    using StepFunctions = typename Base::StepFunctions;

public:
    using Base::Base;

    DOOB_INLINE void run() {
        const Feedback<float>& law = dynamics.feedback;
        const int coordinateCount = law.coordinateCount;
        DOOB_PARALLEL_FOR (i, atomCount) v[i] = Vector::zero();
        for (int component = 0; component < law.order; component++)
            generateCoordinateNormals({dynamics.key.seed, INITIAL_STATE_STREAM + component}, 0,
                                      state + component * coordinateCount);
        DOOB_PARALLEL_FOR (i, law.order * coordinateCount)
            state[i] = state[i] * dynamics.initialStdDevs[i];
        DOOB_SYNC
        Real maxEnergy(-1e38);
        for (int step = 0, frame = 0;; step++) {
            const bool isFrame = this->isFrameStep(step);
            if (isFrame || dynamics.evaluatesEnergies)
                maxEnergy = clampMin(evaluateState(step, isFrame ? frame++ : -1), maxEnergy);
            if (step == dynamics.stepCount) return this->storeResults(maxEnergy);
            if (!this->pollCancellation(step)) return;
            if (law.inputCount > law.order)
                generateCoordinateNormals(dynamics.key, step, state + law.order * coordinateCount);
            if (ExecutionPolicy::THREADS_SHARE_PATH || law.blockSize > 1)
                advanceStep(law, step);
            else if (law.order == 1)
                law.inputCount == 1 ? advanceDiagonalStep<1, 1>(step)
                                    : advanceDiagonalStep<1, 2>(step);
            else
                law.inputCount == 2 ? advanceDiagonalStep<2, 2>(step)
                                    : advanceDiagonalStep<2, 3>(step);
        }
    }

private:
    DOOB_INLINE void generateCoordinateNormals(NoiseKey key, int step, Real* normals) {
        Real* allNormals = &this->noise->x;
        policy.generateNormals(key, step, 3 * atomCount, allNormals);
        this->forEachCoordinate([&](int i, int flatIndex) { normals[i] = allNormals[flatIndex]; });
    }

    DOOB_INLINE void advanceStep(const Feedback<float>& law, int step) {
        const auto interval = StepFunctions::findKnotInterval(law, step);
        Real* destination = law.blockSize == 1 ? state : this->nextState;
        DOOB_PARALLEL_FOR (i, law.coordinateCount) {
            Real nextDeviation[2];
            StepFunctions::propagateDeviation(
                law, interval, i,
                StepFunctions::computeFeedbackOutput(law, interval, 0, i, 0, state), state,
                nextDeviation);
            destination[i] = nextDeviation[0];
            if (law.order == 2) destination[law.coordinateCount + i] = nextDeviation[1];
        }
        DOOB_SYNC
        if (law.blockSize == 1) return;
        DOOB_PARALLEL_FOR (i, law.order * law.coordinateCount) state[i] = destination[i];
        DOOB_SYNC
    }

    /** Compile-time sizes let the compiler unroll every inner loop. */
    template <int ORDER, int INPUT_COUNT>
    DOOB_INLINE void advanceDiagonalStep(int step) {
        Feedback<float> law = dynamics.feedback;
        law.blockSize = 1, law.order = law.outputCount = ORDER, law.inputCount = INPUT_COUNT;
        advanceStep(law, step);
    }

    /** Sets x and v, stores them in `frame` unless it is -1, and returns the energy. */
    DOOB_INLINE Real evaluateState(int step, int frame) {
        const Feedback<float>& law = dynamics.feedback;
        Real *positions = &x->x, *velocities = &v->x;
        this->forEachCoordinate([&](int i, int flatIndex) {
            float mean[2];
            StepFunctions::evaluateMeanPath(law, step, i, mean);
            const Real previousPosition = positions[flatIndex];
            positions[flatIndex] = state[i] + mean[0];
            velocities[flatIndex] = law.order == 2 ? state[law.coordinateCount + i] + mean[1]
                                                   : (positions[flatIndex] - previousPosition) *
                                                         (1 / dynamics.stepSize);
        });
        Real energy(0.0);
        if (dynamics.evaluatesEnergies) {
            energy = policy.computeForces(x, f);
            accumulateImpliedNoise(step);
        }
        if (frame >= 0) this->recordFrame(frame, energy);
        return energy;
    }

    /** Accumulates ξ² of the noise with which unbiased dynamics would produce the last step. */
    DOOB_INLINE void accumulateImpliedNoise(int step) {
        Vector* expected = this->unconstrained;
        DOOB_PARALLEL_FOR (k, dynamics.guidedAtoms.size) {
            const int i = dynamics.guidedAtoms[k];
            const Thermostat<float>& atom = dynamics.thermostats[i];
            // The velocity half a step before the positions.
            Vector halfStepVelocity = v[i] - f[i] * (atom.velocityRetention * atom.forceScale / 2);
            const Vector impliedNoise = (halfStepVelocity - expected[i]) * (1 / atom.noiseScale);
            if (step > 0) this->accumulators.z += dot(impliedNoise, impliedNoise);
            StepFunctions::applyKick(atom, f[i], &halfStepVelocity);
            expected[i] = halfStepVelocity * atom.velocityDecay;
        }
    }
};

}  // namespace doob
