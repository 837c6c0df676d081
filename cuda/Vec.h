// Basic types for the headers in this directory.
//
// Those headers are generic in the number type T and do not use the standard library, so the same
// source compiles for a double, a SIMD vector of configurations, a dual number and a GPU thread.
// Besides arithmetic and comparisons, T provides select, anyGreater, gather, rsqrt, exp, log,
// atan2NonnegativeY, and the functions that Expression.h calls.
#pragma once

#ifdef __CUDACC__
#define DOOB_INLINE __device__ __forceinline__
#define DOOB_NOINLINE __device__ __noinline__
#define DOOB_UNROLL _Pragma("unroll")
#else
#define DOOB_INLINE inline __attribute__((always_inline))
#define DOOB_NOINLINE __attribute__((noinline))
#define DOOB_UNROLL _Pragma("GCC unroll 32")
#endif

namespace doob {

/** A non-owning view of a constant array. */
template <class Row>
struct Span {
    const Row* data = nullptr;
    int size = 0;

    DOOB_INLINE const Row* begin() const { return data; }
    DOOB_INLINE const Row* end() const { return data + size; }
    DOOB_INLINE const Row& operator[](int i) const { return data[i]; }
    DOOB_INLINE Span subspan(int first, int count) const { return {data + first, count}; }
};

template <class T>
struct Vec {
    T x, y, z;

    DOOB_INLINE static Vec zero() { return {T(0.0), T(0.0), T(0.0)}; }
    template <class S>
    DOOB_INLINE static Vec from(const S* xyz) {
        return {T(xyz[0]), T(xyz[1]), T(xyz[2])};
    }
    DOOB_INLINE Vec operator-() const { return {-x, -y, -z}; }
    DOOB_INLINE Vec operator+(const Vec& b) const { return {x + b.x, y + b.y, z + b.z}; }
    DOOB_INLINE Vec operator-(const Vec& b) const { return {x - b.x, y - b.y, z - b.z}; }
    template <class S>
    DOOB_INLINE Vec operator*(const S& s) const {
        return {x * s, y * s, z * s};
    }
    DOOB_INLINE void operator+=(const Vec& b) { *this = *this + b; }
    DOOB_INLINE void operator-=(const Vec& b) { *this = *this - b; }
};

template <class T>
DOOB_INLINE T dot(const Vec<T>& a, const Vec<T>& b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

template <class T>
DOOB_INLINE Vec<T> cross(const Vec<T>& a, const Vec<T>& b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

template <class Mask, class T>
DOOB_INLINE Vec<T> selectVector(const Mask& mask, const Vec<T>& a, const Vec<T>& b) {
    return {select(mask, a.x, b.x), select(mask, a.y, b.y), select(mask, a.z, b.z)};
}

/** Returns max(a, bound), and propagates a NaN in `a`. */
template <class T>
DOOB_INLINE T clampMin(const T& a, const T& bound) {
    return select(a < bound, bound, a);
}

}  // namespace doob
