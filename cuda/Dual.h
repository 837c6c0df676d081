// Dual numbers. The ε component of the forces at x + ε v is -H v, where H is the Hessian.
#pragma once

#include "Vec.h"

namespace doob {

template <class T>
struct Dual {
    T value, derivative;

    Dual() = default;
    DOOB_INLINE Dual(const T& value, const T& derivative) : value(value), derivative(derivative) {}
    DOOB_INLINE explicit Dual(double constant) : value(constant), derivative(0.0) {}

    DOOB_INLINE Dual operator-() const { return {-value, -derivative}; }
    DOOB_INLINE Dual operator+(const Dual& b) const {
        return {value + b.value, derivative + b.derivative};
    }
    DOOB_INLINE Dual operator-(const Dual& b) const {
        return {value - b.value, derivative - b.derivative};
    }
    DOOB_INLINE Dual operator*(const Dual& b) const {
        return {value * b.value, value * b.derivative + derivative * b.value};
    }
    DOOB_INLINE Dual operator+(double b) const { return {value + b, derivative}; }
    DOOB_INLINE Dual operator-(double b) const { return {value - b, derivative}; }
    DOOB_INLINE Dual operator*(double b) const { return {value * b, derivative * b}; }
    DOOB_INLINE void operator+=(const Dual& b) { *this = *this + b; }
    DOOB_INLINE auto operator<(const Dual& b) const { return value < b.value; }

    friend DOOB_INLINE Dual operator/(double a, const Dual& b) {
        T inverse = 1.0 / b.value;
        return {inverse * a, inverse * inverse * b.derivative * -a};
    }
    template <class Mask>
    friend DOOB_INLINE Dual select(const Mask& mask, const Dual& a, const Dual& b) {
        return {select(mask, a.value, b.value), select(mask, a.derivative, b.derivative)};
    }
    friend DOOB_INLINE bool anyGreater(const Dual& a, const Dual& b) {
        return anyGreater(a.value, b.value);
    }
    template <class S>
    friend DOOB_INLINE Dual gather(const S* table, const Dual& index) {
        return {gather(table, index.value), T(0.0)};
    }
    friend DOOB_INLINE Dual rsqrt(const Dual& a) {
        T r = rsqrt(a.value);
        return {r, (r * a.derivative) * (r * r) * -0.5};
    }
    friend DOOB_INLINE Dual exp(const Dual& a) {
        T e = exp(a.value);
        return {e, e * a.derivative};
    }
    friend DOOB_INLINE Dual log(const Dual& a) { return {log(a.value), a.derivative / a.value}; }
    friend DOOB_INLINE Dual atan2NonnegativeY(const Dual& y, const Dual& x) {
        T numerator = x.value * y.derivative - y.value * x.derivative;
        return {atan2NonnegativeY(y.value, x.value),
                numerator / (x.value * x.value + y.value * y.value)};
    }

    friend DOOB_INLINE Dual sqrt(const Dual& a) {
        T root = sqrt(a.value);
        return a.applyChainRule(root, 0.5 / root);
    }
    friend DOOB_INLINE Dual expFullRange(const Dual& a) {
        T e = expFullRange(a.value);
        return a.applyChainRule(e, e);
    }
    friend DOOB_INLINE Dual logFullRange(const Dual& a) {
        return a.applyChainRule(logFullRange(a.value), 1.0 / a.value);
    }
    friend DOOB_INLINE Dual pow(const Dual& a, const Dual& b) {
        T power = pow(a.value, b.value);
        return a.applyChainRule(power, b.value * pow(a.value, b.value - 1.0)) +
               b.applyChainRule(T(0.0), power * logFullRange(a.value));
    }
    friend DOOB_INLINE Dual sin(const Dual& a) {
        return a.applyChainRule(sin(a.value), cos(a.value));
    }
    friend DOOB_INLINE Dual cos(const Dual& a) {
        return a.applyChainRule(cos(a.value), -sin(a.value));
    }
    friend DOOB_INLINE Dual atan2(const Dual& y, const Dual& x) {
        return {atan2(y.value, x.value), atan2NonnegativeY(y, x).derivative};
    }
    friend DOOB_INLINE Dual sinh(const Dual& a) {
        return a.applyChainRule(sinh(a.value),
                                (expFullRange(a.value) + expFullRange(-a.value)) * 0.5);
    }
    friend DOOB_INLINE Dual tanh(const Dual& a) {
        T t = tanh(a.value);
        return a.applyChainRule(t, 1.0 - t * t);
    }
    friend DOOB_INLINE Dual erf(const Dual& a) {
        return a.applyChainRule(erf(a.value), a.computeErfDerivative());
    }
    friend DOOB_INLINE Dual erfc(const Dual& a) {
        return a.applyChainRule(erfc(a.value), -a.computeErfDerivative());
    }
    friend DOOB_INLINE Dual floor(const Dual& a) { return {floor(a.value), T(0.0)}; }

private:
    /** Returns f(*this) given f and f'. A zero derivative stays zero even if f' is singular. */
    DOOB_INLINE Dual applyChainRule(const T& result, const T& outerDerivative) const {
        const T zero(0.0);
        return {result, select((derivative < zero) | (zero < derivative),
                               outerDerivative * derivative, derivative)};
    }
    DOOB_INLINE T computeErfDerivative() const {
        return expFullRange(-value * value) * 1.1283791670955126;
    }
};

}  // namespace doob
