// The number type of a device thread. Like SimdVector, it rounds constants to its own precision,
// whereas a double constant would promote a float expression to double.
#pragma once

#include "../Vec.h"

namespace doob {

// The built-in force terms have arguments of moderate magnitude, where these intrinsics are
// accurate to a few ULP. User expressions call expFullRange and logFullRange, which accept any
// argument.
DOOB_INLINE float fastExp(float a) { return __expf(a); }
DOOB_INLINE float fastLog(float a) { return __logf(a); }
DOOB_INLINE float fastDivide(float a, float b) { return __fdividef(a, b); }
DOOB_INLINE double fastExp(double a) { return ::exp(a); }
DOOB_INLINE double fastLog(double a) { return ::log(a); }
DOOB_INLINE double fastDivide(double a, double b) { return a / b; }

template <class S>
struct DeviceScalar {
    S v;

    DeviceScalar() = default;
    DOOB_INLINE DeviceScalar(double constant) : v(S(constant)) {}
    DOOB_INLINE static DeviceScalar fromValue(S value) {
        DeviceScalar scalar;
        scalar.v = value;
        return scalar;
    }

    friend DOOB_INLINE DeviceScalar operator-(DeviceScalar a) { return fromValue(-a.v); }
    friend DOOB_INLINE DeviceScalar operator+(DeviceScalar a, DeviceScalar b) {
        return fromValue(a.v + b.v);
    }
    friend DOOB_INLINE DeviceScalar operator-(DeviceScalar a, DeviceScalar b) {
        return fromValue(a.v - b.v);
    }
    friend DOOB_INLINE DeviceScalar operator*(DeviceScalar a, DeviceScalar b) {
        return fromValue(a.v * b.v);
    }
    friend DOOB_INLINE DeviceScalar operator/(DeviceScalar a, DeviceScalar b) {
        return fromValue(fastDivide(a.v, b.v));
    }
    friend DOOB_INLINE bool operator<(DeviceScalar a, DeviceScalar b) { return a.v < b.v; }
    DOOB_INLINE void operator+=(DeviceScalar b) { v += b.v; }

    friend DOOB_INLINE DeviceScalar select(bool mask, DeviceScalar a, DeviceScalar b) {
        return mask ? a : b;
    }
    friend DOOB_INLINE bool anyGreater(DeviceScalar a, DeviceScalar b) { return b < a; }
    friend DOOB_INLINE DeviceScalar gather(const S* table, DeviceScalar index) {
        return fromValue(table[int(index.v)]);
    }

#define DOOB_UNARY(name, function) \
    friend DOOB_INLINE DeviceScalar name(DeviceScalar a) { return fromValue(::function(a.v)); }
#define DOOB_BINARY(name, function)                                        \
    friend DOOB_INLINE DeviceScalar name(DeviceScalar a, DeviceScalar b) { \
        return fromValue(::function(a.v, b.v));                            \
    }
    // clang-format off
    DOOB_UNARY(rsqrt, rsqrt) DOOB_UNARY(sqrt, sqrt) DOOB_UNARY(floor, floor)
    DOOB_UNARY(exp, doob::fastExp) DOOB_UNARY(expFullRange, exp)
    DOOB_UNARY(log, doob::fastLog) DOOB_UNARY(logFullRange, log)
    DOOB_UNARY(sin, sin) DOOB_UNARY(cos, cos) DOOB_UNARY(sinh, sinh) DOOB_UNARY(tanh, tanh)
    DOOB_UNARY(erf, erf) DOOB_UNARY(erfc, erfc)
    DOOB_BINARY(pow, pow) DOOB_BINARY(atan2, atan2) DOOB_BINARY(atan2NonnegativeY, atan2)
    // clang-format on
};

}  // namespace doob
