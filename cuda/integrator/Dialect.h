// Defines the types and macros that ../Step.h lists for OpenMM's common compute layer (CUDA, OpenCL
// and HIP), and includes the controlled Langevin step.

#define DOOB_DEVICE
#ifdef __OPENCL_VERSION__
#define DOOB_FUNCTION  // PoCL 3.1 miscompiles unwrapAlongTree when it is forced inline
#else
#define DOOB_FUNCTION __device__ inline __attribute__((always_inline))
#endif
#define DOOB_PARALLEL_FOR(i, n) for (int i = LOCAL_ID; i < (n); i += LOCAL_SIZE)
#define DOOB_SYNC SYNC_THREADS
#define DOOB_RESTRICT RESTRICT
#define DOOB_TABLE GLOBAL
#define DOOB_LOCAL LOCAL_ARG
#ifdef USE_LOCAL_SCRATCH
#define DOOB_SCRATCH LOCAL_ARG
#else
#define DOOB_SCRATCH GLOBAL
#endif

#include "../step/Constants.h"

typedef unsigned int Word;
#include "../step/Normals.h"
#include "../step/Random.h"

// The Langevin update uses `mixed`, the precision of positions and velocities.
#define Scalar mixed
#define Real mixed
#define Vector mixed3
// clang-format off
#include "../step/Thermostat.h"
#include "../step/Langevin.h"
// clang-format on
#undef Scalar
#undef Real
#undef Vector

// The guide uses `real`, the precision of forces. The log weight is exact for the rounded control.
#define Scalar real
#define Real real
#define Vector real3
#define makeVector make_real3

enum { REDUCTION_STRIDE = REDUCTION_WIDTH + 1, MAX_REDUCTION_ROWS = 15 };

/**
 * Sums `count` vectors over the thread block and returns the totals in `sums` to every thread.
 * The block size must be a multiple of REDUCTION_WIDTH.
 */
DOOB_FUNCTION void sumOverThreads(real3* sums, int count, LOCAL_ARG real* partialSums) {
    const int thread = LOCAL_ID, lane = thread % REDUCTION_WIDTH;
    for (int firstThread = 0; firstThread < LOCAL_SIZE; firstThread += REDUCTION_WIDTH) {
        if (thread - lane == firstThread)
            for (int i = 0; i < count; i++) {
                LOCAL_ARG real* laneSums = partialSums + 3 * i * REDUCTION_STRIDE + lane;
                laneSums[0] = sums[i].x + (firstThread > 0 ? laneSums[0] : 0);
                laneSums[REDUCTION_STRIDE] =
                    sums[i].y + (firstThread > 0 ? laneSums[REDUCTION_STRIDE] : 0);
                laneSums[2 * REDUCTION_STRIDE] =
                    sums[i].z + (firstThread > 0 ? laneSums[2 * REDUCTION_STRIDE] : 0);
            }
        SYNC_THREADS
    }
    if (thread < 3 * count) {
        real total = 0;
        for (int i = 0; i < REDUCTION_WIDTH && i < NUM_GUIDED_ATOMS; i++)
            total += partialSums[thread * REDUCTION_STRIDE + i];
        partialSums[thread * REDUCTION_STRIDE + REDUCTION_WIDTH] = total;
    }
    SYNC_THREADS
    for (int i = 0; i < count; i++) {
        LOCAL_ARG const real* totals = partialSums + 3 * i * REDUCTION_STRIDE + REDUCTION_WIDTH;
        sums[i] = make_real3(totals[0], totals[REDUCTION_STRIDE], totals[2 * REDUCTION_STRIDE]);
    }
}

// clang-format off
#include "../step/FeedbackTable.h"
#include "../step/GuideTables.h"
#include "../step/Rotation.h"
#include "../step/PeriodicImages.h"
#include "../step/Schedule.h"
#include "../step/Guide.h"
#include "../step/Feedback.h"
// clang-format on
