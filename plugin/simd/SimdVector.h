// A SIMD vector with the width of the instruction set that this file is compiled for.
#pragma once

#include <cstdint>
#include <type_traits>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#include "Vec.h"

// The namespace differs per instruction set, so the linker never merges code across them.
namespace doob::DOOB_ISA {

#if defined(__AVX512F__)
constexpr int SIMD_BYTES = 64;
#elif defined(__AVX2__)
constexpr int SIMD_BYTES = 32;
#else
constexpr int SIMD_BYTES = 16;
#endif

template <class S>
struct SimdVector {
    static constexpr int LANE_COUNT = SIMD_BYTES / sizeof(S);
    static constexpr bool IS_SINGLE_PRECISION = sizeof(S) == 4;
    typedef S Values __attribute__((vector_size(SIMD_BYTES)));
    using Mask = decltype(Values{} < Values{});

    Values v;

    SimdVector() = default;
    DOOB_INLINE SimdVector(Values v) : v(v) {}
    DOOB_INLINE SimdVector(double constant) : v(S(constant) - Values{}) {}

    DOOB_INLINE static SimdVector load(const S* source) {
        SimdVector result;
        __builtin_memcpy(&result.v, source, SIMD_BYTES);
        return result;
    }
    DOOB_INLINE void store(S* destination) const { __builtin_memcpy(destination, &v, SIMD_BYTES); }
    DOOB_INLINE S sum() const {
        S result = 0;
        for (int lane = 0; lane < LANE_COUNT; lane++) result += v[lane];
        return result;
    }

    friend DOOB_INLINE SimdVector operator-(SimdVector a) { return -a.v; }
    friend DOOB_INLINE SimdVector operator+(SimdVector a, SimdVector b) { return a.v + b.v; }
    friend DOOB_INLINE SimdVector operator-(SimdVector a, SimdVector b) { return a.v - b.v; }
    friend DOOB_INLINE SimdVector operator*(SimdVector a, SimdVector b) { return a.v * b.v; }
    friend DOOB_INLINE SimdVector operator/(SimdVector a, SimdVector b) { return a.v / b.v; }
    friend DOOB_INLINE Mask operator<(SimdVector a, SimdVector b) { return a.v < b.v; }
    DOOB_INLINE void operator+=(SimdVector b) { v += b.v; }

    friend DOOB_INLINE SimdVector select(Mask mask, SimdVector a, SimdVector b) {
        return mask ? a.v : b.v;
    }
    friend DOOB_INLINE SimdVector gather(const S* table, SimdVector index) {
        for (int lane = 0; lane < LANE_COUNT; lane++) index.v[lane] = table[int(index.v[lane])];
        return index;
    }
};

/** Returns whether a > b in any lane. */
template <class S>
DOOB_INLINE bool anyGreater(SimdVector<S> a, SimdVector<S> b) {
    auto mask = b < a;
#if defined(__AVX512F__)
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
#elif defined(__AVX2__)
    return !_mm256_testz_si256((__m256i)mask, (__m256i)mask);
#else
    auto any = mask[0];
    for (unsigned lane = 1; lane < sizeof(mask) / sizeof(any); lane++) any |= mask[lane];
    return any;
#endif
}

template <class S>
DOOB_INLINE SimdVector<S> rsqrt(SimdVector<S> a) {
    [[maybe_unused]] auto refine = [&](SimdVector<S> r) { return r * (1.5 - (a * r) * (r * 0.5)); };
#if defined(__AVX512F__)
    if constexpr (SimdVector<S>::IS_SINGLE_PRECISION)
        return refine(_mm512_maskz_rsqrt14_ps(0xffff, a.v));
    else
        return refine(refine(_mm512_maskz_rsqrt14_pd(0xff, a.v)));
#else
#if defined(__AVX2__)
    if constexpr (SimdVector<S>::IS_SINGLE_PRECISION) return refine(_mm256_rsqrt_ps(a.v));
#endif
    SimdVector<S> root;
    for (int lane = 0; lane < SimdVector<S>::LANE_COUNT; lane++)
        root.v[lane] = __builtin_sqrt(a.v[lane]);
    return 1.0 / root;
#endif
}

}  // namespace doob::DOOB_ISA
