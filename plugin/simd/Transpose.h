// Transposes between the caller's layout (one configuration per row) and one per SIMD lane.
#pragma once

#include <cstddef>
#include <utility>

#include "SimdVector.h"

namespace doob::DOOB_ISA {

/** Interleaves half of a with the same half of b. */
template <int OFFSET, class S, size_t... I>
DOOB_INLINE SimdVector<S> interleave(SimdVector<S> a, SimdVector<S> b, std::index_sequence<I...>) {
    constexpr int N = SimdVector<S>::LANE_COUNT;
#ifdef __clang__
    return __builtin_shufflevector(a.v, b.v, (OFFSET + I / 2 + I % 2 * N)...);
#else
    return __builtin_shuffle(a.v, b.v,
                             typename SimdVector<S>::Mask{(OFFSET + I / 2 + I % 2 * N)...});
#endif
}

template <class S>
DOOB_INLINE void transposeTile(SimdVector<S>* rows) {
    constexpr int N = SimdVector<S>::LANE_COUNT;
#pragma GCC unroll 4
    for (int width = 1; width < N; width *= 2) {
        SimdVector<S> next[N];
#pragma GCC unroll 8
        for (int i = 0; i < N / 2; i++) {
            next[2 * i] = interleave<0>(rows[i], rows[i + N / 2], std::make_index_sequence<N>());
            next[2 * i + 1] =
                interleave<N / 2>(rows[i], rows[i + N / 2], std::make_index_sequence<N>());
        }
#pragma GCC unroll 16
        for (int i = 0; i < N; i++) rows[i] = next[i];
    }
}

/**
 * Sets vectors[k] to element k of `laneCount` rows, which are `pitch` elements apart. Unused lanes
 * repeat the last row.
 */
template <class S>
void loadLanes(const S* rows, size_t pitch, int laneCount, int length, SimdVector<S>* vectors) {
    constexpr int N = SimdVector<S>::LANE_COUNT;
    auto getRow = [&](int lane) {
        return rows + (lane < laneCount ? lane : laneCount - 1) * pitch;
    };
    if (length < N) {
        for (int k = 0; k < length; k++)
            for (int lane = 0; lane < N; lane++) vectors[k].v[lane] = getRow(lane)[k];
        return;
    }
    for (int next = 0; next < length; next += N) {
        int k = next + N > length ? length - N : next;  // the last tile overlaps the previous
        SimdVector<S> tile[N];
#pragma GCC unroll 16
        for (int lane = 0; lane < N; lane++)
            __builtin_memcpy(&tile[lane].v, getRow(lane) + k, SIMD_BYTES);
        transposeTile(tile);
#pragma GCC unroll 16
        for (int i = 0; i < N; i++) vectors[k + i] = tile[i];
    }
}

/** The inverse of loadLanes. */
template <class S>
void storeLanes(const SimdVector<S>* vectors, int length, int laneCount, size_t pitch, S* rows) {
    constexpr int N = SimdVector<S>::LANE_COUNT;
    if (length < N) {
        for (int k = 0; k < length; k++)
            for (int lane = 0; lane < laneCount; lane++)
                rows[lane * pitch + k] = vectors[k].v[lane];
        return;
    }
    for (int next = 0; next < length; next += N) {
        int k = next + N > length ? length - N : next;
        SimdVector<S> tile[N];
#pragma GCC unroll 16
        for (int i = 0; i < N; i++) tile[i] = vectors[k + i];
        transposeTile(tile);
#pragma GCC unroll 16
        for (int lane = 0; lane < N; lane++)
            if (lane < laneCount)
                __builtin_memcpy(rows + lane * pitch + k, &tile[lane].v, SIMD_BYTES);
    }
}

}  // namespace doob::DOOB_ISA
