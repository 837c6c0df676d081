// Elementary SIMD functions: range reduction, then a Taylor series truncated at the precision.
#pragma once

#include "SimdVector.h"

namespace doob::DOOB_ISA {

constexpr double PI = 3.14159265358979323846, LN2 = 0.69314718055994530942;

constexpr double factorial(int n) { return n < 2 ? 1.0 : n * factorial(n - 1); }

/** Σ x^k / (2k + 1): the series of atanh(s)/s at x = s², and of atan(s)/s at x = -s². */
template <int TERM_COUNT, int K = 0, class S>
DOOB_INLINE SimdVector<S> sumOddSeries(SimdVector<S> x) {
    if constexpr (K + 1 == TERM_COUNT)
        return 1.0 / (2 * K + 1);
    else
        return sumOddSeries<TERM_COUNT, K + 1>(x) * x + 1.0 / (2 * K + 1);
}

/** Σ x^k / (FIRST + k STRIDE)!, which gives exp, sin and cos. */
template <int TERM_COUNT, int FIRST, int STRIDE, class S>
DOOB_INLINE SimdVector<S> sumFactorialSeries(SimdVector<S> x) {
    constexpr double coefficient = 1.0 / factorial(FIRST);
    if constexpr (TERM_COUNT == 1)
        return coefficient;
    else
        return sumFactorialSeries<TERM_COUNT - 1, FIRST + STRIDE, STRIDE>(x) * x + coefficient;
}

/** atan2(y, x) for y ≥ 0. */
template <class S>
DOOB_INLINE SimdVector<S> atan2NonnegativeY(SimdVector<S> y, SimdVector<S> x) {
    using Simd = SimdVector<S>;
    Simd absX = select(x < 0.0, -x, x);
    Simd minComponent = select(absX < y, absX, y), maxComponent = select(absX < y, y, absX);
    auto isShifted = maxComponent * 0.41421356237309503 < minComponent;  // above π/8
    Simd t = select(isShifted, minComponent - maxComponent, minComponent) /
             select(isShifted, minComponent + maxComponent, maxComponent);
    Simd angle = t * sumOddSeries<Simd::IS_SINGLE_PRECISION ? 8 : 19>(-t * t) +
                 select(isShifted, Simd(PI / 4), Simd(0.0));
    angle = select(absX < y, PI / 2 - angle, angle);
    return select(x < 0.0, PI - angle, angle);
}

template <class S>
constexpr int MANTISSA_BITS = SimdVector<S>::IS_SINGLE_PRECISION ? 23 : 52;

/** For positive, normal arguments. */
template <class S>
DOOB_INLINE SimdVector<S> log(SimdVector<S> a) {
    using Simd = SimdVector<S>;
    using Bits = typename Simd::Mask;
    using Values = typename Simd::Values;
    Bits exponent = ((Bits)a.v - (Bits)Simd(0.70710678118654752).v) >> MANTISSA_BITS<S>;
    Simd mantissa = (Values)((Bits)a.v - (exponent << MANTISSA_BITS<S>));  // within √2 of 1
    Simd s = (mantissa - 1.0) / (mantissa + 1.0);
    return (s + s) * sumOddSeries<Simd::IS_SINGLE_PRECISION ? 4 : 10>(s * s) +
           Simd(__builtin_convertvector(exponent, Values)) * LN2;
}

/** Saturates at e^±80. */
template <class S>
DOOB_INLINE SimdVector<S> exp(SimdVector<S> a) {
    using Simd = SimdVector<S>;
    using Bits = typename Simd::Mask;
    a = select(Simd(80.0) < a, Simd(80.0), clampMin(a, Simd(-80.0)));
    // Adding this constant rounds to an integer and leaves it in the lowest bits.
    const Simd roundingConstant(1.5 * double(int64_t(1) << MANTISSA_BITS<S>));
    Simd shifted = a * (1 / LN2) + roundingConstant;
    Simd fraction = sumFactorialSeries<Simd::IS_SINGLE_PRECISION ? 7 : 13, 0, 1>(
        a - (shifted - roundingConstant) * LN2);
    return fraction *
           Simd((typename Simd::Values)(((Bits)shifted.v << MANTISSA_BITS<S>)+(Bits)Simd(1.0).v));
}

}  // namespace doob::DOOB_ISA
