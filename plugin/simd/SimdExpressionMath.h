// Functions that only user expressions call. They accept any argument, and fall back to the C
// library per lane for functions and ranges that SimdMath.h does not cover.
#pragma once

#include "SimdMath.h"

namespace doob::DOOB_ISA {

#define DOOB_LANEWISE(name, parameters, arguments)                   \
    template <class S>                                               \
    SimdVector<S> name parameters {                                  \
        for (int lane = 0; lane < SimdVector<S>::LANE_COUNT; lane++) \
            if constexpr (SimdVector<S>::IS_SINGLE_PRECISION)        \
                a.v[lane] = __builtin_##name##f arguments;           \
            else                                                     \
                a.v[lane] = __builtin_##name arguments;              \
        return a;                                                    \
    }
#define DOOB_UNARY(name) DOOB_LANEWISE(name, (SimdVector<S> a), (a.v[lane]))
#define DOOB_BINARY(name) \
    DOOB_LANEWISE(name, (SimdVector<S> a, SimdVector<S> b), (a.v[lane], b.v[lane]))

DOOB_UNARY(sqrt)
DOOB_UNARY(sin)
DOOB_UNARY(cos)
DOOB_UNARY(sinh)
DOOB_UNARY(tanh)
DOOB_UNARY(erf)
DOOB_UNARY(erfc)
DOOB_UNARY(floor)
DOOB_BINARY(pow)
DOOB_BINARY(atan2)

template <class S>
DOOB_INLINE SimdVector<S> expFullRange(SimdVector<S> a) {
    SimdVector<S> result = exp(a);
    if (anyGreater(a * a, SimdVector<S>(80 * 80)))
        for (int lane = 0; lane < SimdVector<S>::LANE_COUNT; lane++)
            if (a.v[lane] * a.v[lane] > 80 * 80) result.v[lane] = __builtin_exp(a.v[lane]);
    return result;
}

template <class S>
DOOB_INLINE SimdVector<S> logFullRange(SimdVector<S> a) {
    using Simd = SimdVector<S>;
    Simd result = log(a);
    const Simd isOutOfRange = select((Simd(1e-30) < a) & (a < Simd(1e30)), Simd(0.0), Simd(1.0));
    if (anyGreater(isOutOfRange, Simd(0.0)))
        for (int lane = 0; lane < Simd::LANE_COUNT; lane++)
            if (isOutOfRange.v[lane] > 0) result.v[lane] = __builtin_log(a.v[lane]);
    return result;
}

}  // namespace doob::DOOB_ISA
