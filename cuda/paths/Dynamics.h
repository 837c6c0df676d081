// The parameters and the input and output buffers of a batch of paths.
#pragma once

#include "../Constraints.h"
#include "../Potential.h"
#include "../Step.h"
#include "../observables/Observables.h"

namespace doob {

/** Different streams give independent noise from the same seed. */
struct NoiseKey {
    unsigned long long seed;
    unsigned stream;
};

/** The random streams that C++ uses. Python defines the others. */
constexpr unsigned PATH_NOISE_STREAM = 0, CHANNEL_NOISE_STREAM = 1;
/** The stream of a Gaussian path's initial positions. Its initial velocities use this + 1. */
constexpr unsigned INITIAL_STATE_STREAM = 256;

constexpr int MAX_GAIN_KNOTS = 16;

/** The parameters shared by all paths of a batch. */
struct Dynamics {
    Potential<float> potential;
    Span<float> masses;
    Span<Thermostat<float>> thermostats;
    Span<Constraint<float>> constraints;
    Span<int> clusterEnds;  ///< end index of each cluster of coupled constraints
    Span<int> guidedAtoms;  ///< atoms of the guide or feedback; empty in unbiased dynamics
    Guide<float> guide;
    Feedback<float> feedback;
    Span<float> initialStdDevs;  ///< Gaussian paths only: (order, coordinates)
    bool evaluatesEnergies;      ///< whether Gaussian paths evaluate energies and densities
    int order;
    int dimensionCount;  ///< the remaining axes get no noise
    NoiseKey key;
    float stepSize, kT;
    int comRemovalInterval;  ///< steps between center-of-mass motion removals; 0 disables them
    int stepCount, frameStride;
    Observables observables;
    /** Bit k is set if a path stops at its first frame in state k. Zero disables stopping. */
    unsigned stopMask;

    /** A frame is stored every frameStride steps, and at the last step. */
    DOOB_INLINE int getFrameCount() const {
        return (stepCount + frameStride - 1) / frameStride + 1;
    }
};

/** Inputs and outputs, with one row for each of `count` paths. Optional ones may be null. */
struct PathBuffers {
    int count;
    const unsigned* noiseIndices;  ///< selects each path's noise
    /** Optional: the steps that each path has already taken, which offset its noise counter. */
    const unsigned long long* stepOffsets;
    const float* startPositions;          ///< (atoms, 3)
    const float* startVelocities;         ///< (atoms, 3), or null to sample them
    const float* gains;                   ///< (gainKnotCount, GAIN_COUNT)
    float *positions, *velocities;        ///< optional: (frames, atoms, 3)
    float *energies, *kineticEnergies;    ///< (frames)
    float* observations;                  ///< optional: (frames, recordedCount + 1)
    float *endPositions, *endVelocities;  ///< optional: (atoms, 3), at a path's last step
    float* lastFrames;                    ///< with a stopMask: the frame at which the path stopped
    float* maxEnergies;
    /**
     * (3): the log weight, the cost, and Σ ξ² of the noise that gives this path in unbiased
     * dynamics. Like maxEnergies, they are not valid for a path that stopped early.
     */
    double* accumulators;

    /** Calls visit(name, pointer, rowLength) for each buffer. */
    template <class Visit>
    DOOB_INLINE void forEachBuffer(const Dynamics& dynamics, Visit visit) {
        const size_t frameCount = dynamics.getFrameCount();
        const size_t coordinateCount = 3 * dynamics.potential.atomCount;
        visit("noise_indices", noiseIndices, 1);
        visit("step_offsets", stepOffsets, 1);
        visit("start_positions", startPositions, coordinateCount);
        visit("start_velocities", startVelocities, coordinateCount);
        visit("gains", gains, dynamics.guide.gainKnotCount * GAIN_COUNT);
        visit("positions", positions, frameCount * coordinateCount);
        visit("velocities", velocities, frameCount * coordinateCount);
        visit("energies", energies, frameCount);
        visit("kinetic_energies", kineticEnergies, frameCount);
        visit("observations", observations, frameCount * (dynamics.observables.recordedCount + 1));
        visit("end_positions", endPositions, coordinateCount);
        visit("end_velocities", endVelocities, coordinateCount);
        visit("last_frames", lastFrames, 1);
        visit("max_energies", maxEnergies, 1);
        visit("accumulators", accumulators, 3);
    }

    DOOB_INLINE PathBuffers slice(size_t first, int size, const Dynamics& dynamics) const {
        PathBuffers result = *this;
        result.count = size;
        result.forEachBuffer(dynamics, [=](const char*, auto*& rows, size_t rowLength) {
            if (rows) rows += first * rowLength;
        });
        return result;
    }
};

/** A bump allocator for a kernel's scratch memory. */
struct ScratchAllocator {
    char* next;

    template <class T>
    DOOB_INLINE T* allocate(int count) {
        T* array = reinterpret_cast<T*>(next);
        next += (count * sizeof(T) + 63) / 64 * 64;
        return array;
    }
};

/** Returns an upper bound on the scratch elements that any kernel allocates per configuration. */
DOOB_INLINE constexpr size_t getScratchElementCount(int atomCount) {
    return 44 * size_t(atomCount) + 512;
}

}  // namespace doob
