// DoobIntegrator's device kernels. A controlled or unbiased step takes one launch without
// constraints and three with them. CommonDoobKernel.cpp defines the macros and sets the arguments.
//
// A slot is an index into OpenMM's device arrays, which it reorders. `atomIndex` maps a slot to the
// System's particle index. The noise and `control` are indexed by particle, so a trajectory is the
// same on every platform up to rounding.
#include "Dialect.h"

// `bath` is (dt, damping, noise variance, 1 / dt). `counter` is the 64-bit seed and the 64-bit step
// index, each as its low and high word.
#define STATE_PARAMETERS                                                                         \
    mixed4 bath, int4 counter, int2 noiseAddress, int isControlled, GLOBAL real4 *posq,          \
        GLOBAL real4 *posqCorrection, GLOBAL mixed4 *velm, GLOBAL const mm_long *force,          \
        GLOBAL const int *atomIndex, GLOBAL mixed4 *posDelta, GLOBAL mixed4 *unconstrainedDelta, \
        GLOBAL real4 *control, GLOBAL mm_ulong *accumulators
#define STATE_ARGUMENTS                                                                      \
    bath, counter, noiseAddress, isControlled, posq, posqCorrection, velm, force, atomIndex, \
        posDelta, unconstrainedDelta, control, accumulators

#define XYZ(constructor, v) constructor((v).x, (v).y, (v).z)
#define XYZW(constructor, v, w) constructor((v).x, (v).y, (v).z, w)
#define FIXED_POINT_SCALE ((mixed)0x100000000)

/**
 * Returns normal variates 2 × pairIndex and 2 × pairIndex + 1 of a step. They match those of the
 * host generator in plugin/simd/. `noiseAddress` holds the path index and the stream.
 */
DOOB_FUNCTION float2 generateNormalPair(int4 counter, int2 noiseAddress, int pairIndex) {
    Word x[4] = {(Word)(pairIndex / 2), (Word)noiseAddress.x, (Word)counter.z, (Word)counter.w};
    applyThreefry(x, counter.x, counter.y, noiseAddress.y);
    float normals[2];
    applyBoxMuller(pairIndex % 2 ? x[2] : x[0], pairIndex % 2 ? x[3] : x[1], normals);
    return make_float2(normals[0], normals[1]);
}

DOOB_FUNCTION mixed3 generateParticleNoise(int4 counter, int2 noiseAddress, int particle) {
    const float2 a = generateNormalPair(counter, noiseAddress, 3 * particle / 2);
    const float2 b = generateNormalPair(counter, noiseAddress, 3 * particle / 2 + 1);
    return particle % 2 ? make_mixed3(a.y, b.x, b.y) : make_mixed3(a.x, a.y, b.x);
}

/**
 * Accumulates in fixed point, so the sums do not depend on the order of the threads. The last
 * element of `accumulators` flags a control cost that is out of range or not finite.
 */
DOOB_FUNCTION void accumulateStatistics(GLOBAL mm_ulong* accumulators, int slot, mixed logWeight,
                                        mixed controlCost) {
    if (controlCost < 1e7f) {
        GLOBAL mm_ulong* sums = accumulators + 2 * (slot % ACCUMULATOR_COUNT);
        ATOMIC_ADD(sums, (mm_ulong)(mm_long)(logWeight * FIXED_POINT_SCALE));
        ATOMIC_ADD(sums + 1, (mm_ulong)(mm_long)(controlCost * FIXED_POINT_SCALE));
    } else {
        accumulators[2 * ACCUMULATOR_COUNT] = 1;
    }
}

DOOB_FUNCTION mixed3 readForce(GLOBAL const mm_long* force, int slot) {
    return make_mixed3((mixed)force[slot], (mixed)force[slot + PADDED_NUM_ATOMS],
                       (mixed)force[slot + 2 * PADDED_NUM_ATOMS]) *
           (1 / FIXED_POINT_SCALE);
}

/** Applies the thermostat to v with the control's noise shift, and returns the displacement Δ. */
DOOB_FUNCTION mixed3 applyControlledThermostat(STATE_PARAMETERS, int slot, Thermostat thermostat,
                                               mixed3* v) {
    const int particle = atomIndex[slot];
    mixed3 noise = generateParticleNoise(counter, noiseAddress, particle);
    if (isControlled) {
        const real4 a = control[particle];
        if (a.x != 0 || a.y != 0 || a.z != 0) {
            mixed logWeight = 0, controlCost = 0;
            shiftNoise(thermostat, XYZ(make_mixed3, a), &noise, &logWeight, &controlCost);
            accumulateStatistics(accumulators, slot, logWeight, controlCost);
        }
    }
    return updateVelocity(thermostat, noise, v);
}

DOOB_FUNCTION void updateAtomPosition(STATE_PARAMETERS, int slot, mixed3 unconstrained,
                                      mixed3 constrained, mixed3* v) {
    const real4 position = posq[slot];
    mixed3 x = XYZ(make_mixed3, position);
#ifdef USE_MIXED_PRECISION
    const real4 correction = posqCorrection[slot];
    x += XYZ(make_mixed3, correction);
#endif
    updatePosition(unconstrained, constrained, bath.w, &x, v);
    const real4 rounded = make_real4((real)x.x, (real)x.y, (real)x.z, position.w);
    posq[slot] = rounded;
#ifdef USE_MIXED_PRECISION
    posqCorrection[slot] =
        make_real4((real)(x.x - rounded.x), (real)(x.y - rounded.y), (real)(x.z - rounded.z), 0);
#endif
}

/** Applies the force kick. Without constraints, it also completes the step. */
DOOB_FUNCTION void beginAtomStep(STATE_PARAMETERS, int slot) {
    const mixed4 velocity = velm[slot];
    if (velocity.w == 0) return;
    const Thermostat thermostat = makeThermostat(ORDER, velocity.w, bath.x, bath.y, bath.z);
    mixed3 v = XYZ(make_mixed3, velocity);
    applyKick(thermostat, readForce(force, slot), &v);
#ifndef HAS_CONSTRAINTS
    const mixed3 delta = applyControlledThermostat(STATE_ARGUMENTS, slot, thermostat, &v);
    updateAtomPosition(STATE_ARGUMENTS, slot, delta, delta, &v);
#endif
    velm[slot] = XYZW(make_mixed4, v, velocity.w);
}

KERNEL void beginStep(STATE_PARAMETERS) {
    for (int slot = GLOBAL_ID; slot < NUM_ATOMS; slot += GLOBAL_SIZE)
        beginAtomStep(STATE_ARGUMENTS, slot);
}

KERNEL void applyThermostat(STATE_PARAMETERS) {
    for (int slot = GLOBAL_ID; slot < NUM_ATOMS; slot += GLOBAL_SIZE) {
        const mixed4 velocity = velm[slot];
        if (velocity.w == 0) continue;
        mixed3 v = XYZ(make_mixed3, velocity);
        const mixed3 delta = applyControlledThermostat(
            STATE_ARGUMENTS, slot, makeThermostat(ORDER, velocity.w, bath.x, bath.y, bath.z), &v);
        posDelta[slot] = unconstrainedDelta[slot] = XYZW(make_mixed4, delta, 0);
        velm[slot] = XYZW(make_mixed4, v, velocity.w);
    }
}

KERNEL void updatePositions(STATE_PARAMETERS) {
    for (int slot = GLOBAL_ID; slot < NUM_ATOMS; slot += GLOBAL_SIZE) {
        const mixed4 velocity = velm[slot], unconstrained = unconstrainedDelta[slot],
                     constrained = posDelta[slot];
        if (velocity.w == 0) continue;
        mixed3 v = XYZ(make_mixed3, velocity);
        updateAtomPosition(STATE_ARGUMENTS, slot, XYZ(make_mixed3, unconstrained),
                           XYZ(make_mixed3, constrained), &v);
        velm[slot] = XYZW(make_mixed4, v, velocity.w);
    }
}

/** Stores each particle's acceleration in control.xyz. control.w is 1 for a guided atom. */
KERNEL void readControlForces(STATE_PARAMETERS) {
    for (int slot = GLOBAL_ID; slot < NUM_ATOMS; slot += GLOBAL_SIZE) {
        const mixed3 a = readForce(force, slot) * velm[slot].w;
        const int particle = atomIndex[slot];
        control[particle] = make_real4((real)a.x, (real)a.y, (real)a.z, control[particle].w);
    }
}

#if NUM_GUIDED_ATOMS > 0
/**
 * Block 0 evaluates the guide and then integrates the guided atoms. The other blocks integrate the
 * remaining atoms concurrently.
 *
 * @param guidedIndices  (slot, particle) pairs, of shape (termCount, NUM_GUIDED_ATOMS)
 * @param gainKnots      of shape (termCount, NUM_GAIN_KNOTS, GAIN_COUNT)
 */
KERNEL void beginGuidedStep(STATE_PARAMETERS, real progress, int termCount, real4 boxX, real4 boxY,
                            real4 boxZ, GLOBAL const int2* guidedIndices,
                            GLOBAL const real* gainKnots, GLOBAL const int* groupEnds,
                            GLOBAL const real* masses, GLOBAL const real* schedule,
                            GLOBAL const int* ancestors, GLOBAL real3* globalScratchVectors,
                            GLOBAL real* globalScratchScalars) {
    LOCAL Matrix rotation;
    LOCAL real partialSums[MAX_REDUCTION_ROWS * REDUCTION_STRIDE];
#ifdef USE_LOCAL_SCRATCH
    LOCAL real3 scratchVectors[4 * NUM_GUIDED_ATOMS];
    LOCAL real scratchScalars[12 * NUM_GUIDED_ATOMS];
#else
    GLOBAL real3* scratchVectors = globalScratchVectors;
    GLOBAL real* scratchScalars = globalScratchScalars;
#endif
    if (GROUP_ID == 0) {
        const Guide guide = {NUM_GUIDED_ATOMS, NUM_ATOM_GROUPS, NUM_SEGMENTS, NUM_GAIN_KNOTS,
                             USES_ALIGNMENT,   DURATION,        TOTAL_MASS,   groupEnds,
                             masses,           schedule};
        const Workspace workspace = {scratchVectors, scratchVectors + NUM_GUIDED_ATOMS,
                                     scratchScalars, scratchScalars + 6 * NUM_GUIDED_ATOMS,
                                     &rotation,      partialSums};
        evaluateSchedule(guide, progress, workspace.scheduleValues, workspace.scheduleRates);
        for (int term = 0; term < termCount; term++) {
            GLOBAL const int2* termIndices = guidedIndices + term * NUM_GUIDED_ATOMS;
            real gains[GAIN_COUNT];
            interpolateGains(guide, gainKnots + term * NUM_GAIN_KNOTS * GAIN_COUNT, progress,
                             gains);
            DOOB_PARALLEL_FOR (k, NUM_GUIDED_ATOMS) {
                const real4 x = posq[termIndices[k].x];
                const mixed4 v = velm[termIndices[k].x];
                workspace.x[k] = XYZ(make_real3, x);
                workspace.v[k] = make_real3((real)v.x, (real)v.y, (real)v.z);
            }
            SYNC_THREADS
#ifdef PERIODIC
            const Matrix box = {XYZ(make_real3, boxX), XYZ(make_real3, boxY),
                                XYZ(make_real3, boxZ)};
            unwrapPositions(USES_ALIGNMENT, box, ancestors, NUM_ANCESTOR_LEVELS,
                            workspace.scheduleValues, NUM_GUIDED_ATOMS, workspace.x,
                            scratchVectors + 2 * NUM_GUIDED_ATOMS);
#endif
            computeGuideControl(guide, gains, workspace);
            DOOB_PARALLEL_FOR (k, NUM_GUIDED_ATOMS) {
                real3 a = workspace.x[k];
                if (term > 0 || HAS_CONTROL_FORCES) a += XYZ(make_real3, control[termIndices[k].y]);
                control[termIndices[k].y] = XYZW(make_real4, a, 1);
            }
            SYNC_THREADS
        }
        DOOB_PARALLEL_FOR (k, NUM_GUIDED_ATOMS) beginAtomStep(STATE_ARGUMENTS, guidedIndices[k].x);
    }
    // Block 0 is assigned the last slots, so it gets none if the other blocks cover all atoms.
    for (int slot = (GLOBAL_ID + GLOBAL_SIZE - LOCAL_SIZE) % GLOBAL_SIZE; slot < NUM_ATOMS;
         slot += GLOBAL_SIZE)
        if (control[atomIndex[slot]].w == 0) beginAtomStep(STATE_ARGUMENTS, slot);
}
#endif

#ifdef FEEDBACK_PARAMETERS
/**
 * Applies a linear feedback law in a single block. On a Gaussian path the law is the entire step.
 * Otherwise it is the control of a Langevin step.
 *
 * @param particleToAtom  the index of each particle among the law's atoms, or -1
 */
KERNEL void beginFeedbackStep(STATE_PARAMETERS, int step, GLOBAL const int* particleToAtom,
                              GLOBAL const int* knots, GLOBAL const float* rows,
                              GLOBAL const real* means, GLOBAL real* state) {
    const Feedback law = {FEEDBACK_PARAMETERS, knots, rows, means};
    const KnotInterval interval = findKnotInterval(law, step);
    real mean[2];
    DOOB_PARALLEL_FOR (slot, NUM_ATOMS) {
        const int firstCoordinate = particleToAtom[atomIndex[slot]] * law.dimensionCount;
        if (firstCoordinate < 0) continue;
        const mixed3 noise = generateParticleNoise(counter, noiseAddress, atomIndex[slot]);
        const real inputs[3][3] = {{posq[slot].x, posq[slot].y, posq[slot].z},
                                   {(real)velm[slot].x, (real)velm[slot].y, (real)velm[slot].z},
                                   {(real)noise.x, (real)noise.y, (real)noise.z}};
        for (int axis = 0; axis < law.dimensionCount; axis++) {
            evaluateMeanPath(law, step, firstCoordinate + axis, mean);
            for (int input = 0; input < law.inputCount; input++)
                state[input * law.coordinateCount + firstCoordinate + axis] =
                    input < law.order ? inputs[input][axis] - mean[input] : inputs[2][axis];
        }
    }
    SYNC_THREADS
    DOOB_PARALLEL_FOR (slot, NUM_ATOMS) {
        const int particle = atomIndex[slot],
                  firstCoordinate = particleToAtom[particle] * law.dimensionCount;
        if (firstCoordinate >= 0) {
            const real4 forceControl =
                HAS_CONTROL_FORCES ? control[particle] : make_real4(0, 0, 0, 0);
            real a[3] = {forceControl.x, forceControl.y, forceControl.z};
            for (int axis = 0; axis < law.dimensionCount; axis++)
                a[axis] += computeFeedbackOutput(law, interval, 0, firstCoordinate + axis,
                                                 HAS_CONTROL_FORCES, state);
#ifdef GAUSSIAN
            real x[3] = {posq[slot].x, posq[slot].y, posq[slot].z}, v[3] = {0, 0, 0};
            for (int axis = 0; axis < law.dimensionCount; axis++) {
                real nextState[2];
                propagateDeviation(law, interval, firstCoordinate + axis, a[axis], state,
                                   nextState);
                evaluateMeanPath(law, step + 1, firstCoordinate + axis, mean);
                nextState[0] += mean[0];
                v[axis] = law.order == 2 ? nextState[1] + mean[1]
                                         : (nextState[0] - x[axis]) * (real)bath.w;
                x[axis] = nextState[0];
            }
            posq[slot] = make_real4(x[0], x[1], x[2], posq[slot].w);
#ifdef USE_MIXED_PRECISION
            posqCorrection[slot] = make_real4(0, 0, 0, 0);
#endif
            velm[slot] = make_mixed4(v[0], v[1], v[2], velm[slot].w);
        }
#else
            control[particle] = make_real4(a[0], a[1], a[2], 0);
        }
        beginAtomStep(STATE_ARGUMENTS, slot);
#endif
    }
}
#endif
