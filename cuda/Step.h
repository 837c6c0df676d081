// The controlled Langevin step, for C++ on the host and under NVRTC.
//
// OpenMM's common compute layer includes OpenCL, which has no templates. The files in step/ are
// therefore C. This header defines their types and macros for C++, and the headers in integrator/
// define them for OpenMM's device platforms:
//
//   Scalar                   a number shared by all configurations
//   Real, Vector             a number and a vector per configuration: double or SIMD vector
//   DOOB_PARALLEL_FOR(i, n)  a loop that a device distributes over one thread block
//   DOOB_SYNC                a barrier for that block
//   DOOB_TABLE               the device address space of constant tables
//   DOOB_SCRATCH             the device address space of scratch arrays
//   DOOB_LOCAL               the device address space of reduction buffers
#pragma once

#include "Vec.h"

#define DOOB_FUNCTION static DOOB_INLINE
#ifndef DOOB_DEVICE  // batch/Block.h defines these for a thread block
#define DOOB_PARALLEL_FOR(i, n) for (int i = 0; i < (n); i++)
#define DOOB_SYNC
#endif
#define DOOB_RESTRICT __restrict
#define DOOB_TABLE
#define DOOB_SCRATCH
#define DOOB_LOCAL

namespace doob {

using size_t = decltype(sizeof(0));

#ifndef DOOB_DEVICE
DOOB_INLINE double rsqrt(double a) { return 1 / __builtin_sqrt(a); }
DOOB_INLINE double sqrt(double a) { return __builtin_sqrt(a); }
DOOB_INLINE double floor(double a) { return __builtin_floor(a); }
#endif

#include "step/Constants.h"

template <class Word>
struct Random {
#include "step/Random.h"
};

template <class Scalar>
struct StepTables {
#include "step/FeedbackTable.h"
#include "step/GuideTables.h"
#include "step/Thermostat.h"
};

template <class Scalar>
using Guide = typename StepTables<Scalar>::Guide;
template <class Scalar>
using Feedback = typename StepTables<Scalar>::Feedback;
template <class Scalar>
using Thermostat = typename StepTables<Scalar>::Thermostat;

template <class Real, class Scalar>
struct Step {
    using Vector = Vec<Real>;
    using Guide = doob::Guide<Scalar>;
    using Feedback = doob::Feedback<Scalar>;
    using Thermostat = doob::Thermostat<Scalar>;

    DOOB_FUNCTION Vector makeVector(Real x, Real y, Real z) { return {x, y, z}; }
#ifdef DOOB_DEVICE
    DOOB_FUNCTION void sumOverThreads(Vector* sums, int count, Real*) {
        sumOverBlock(&sums->x, 3 * count);
    }
#else
    DOOB_FUNCTION void sumOverThreads(Vector*, int, Real*) {}
#endif

    // clang-format off
#include "step/Langevin.h"
#include "step/Rotation.h"
#include "step/PeriodicImages.h"
#include "step/Schedule.h"
#include "step/Guide.h"
#include "step/Feedback.h"
    // clang-format on
};

}  // namespace doob
