// Reductions over a thread block that shares one configuration. THREAD_COUNT is a multiple of 32.
#pragma once

#include "DeviceScalar.h"

#define DOOB_DEVICE
#define DOOB_PARALLEL_FOR(i, n) for (int i = threadIdx.x; i < (n); i += THREAD_COUNT)
#define DOOB_SYNC __syncthreads();

namespace doob {

/**
 * All-reduces `count` values over each aligned group of WIDTH threads, in a deterministic order.
 */
template <int WIDTH, class S>
DOOB_INLINE void sumOverGroup(DeviceScalar<S>* values, int count) {
    DOOB_UNROLL
    for (int i = 0; i < count; i++) {
        DOOB_UNROLL
        for (int offset = WIDTH / 2; offset > 0; offset /= 2)
            values[i].v += __shfl_xor_sync(~0u, values[i].v, offset);
    }
}

/** All-reduces up to 15 values over the block, in a deterministic order. */
template <class S>
DOOB_INLINE void sumOverBlock(DeviceScalar<S>* values, int count) {
    constexpr int WARP_COUNT = THREAD_COUNT / 32;
    __shared__ S warpSums[WARP_COUNT][15], totals[15];
    sumOverGroup<32>(values, count);
    DOOB_UNROLL
    for (int i = 0; i < count; i++)
        if (WARP_COUNT > 1 && threadIdx.x % 32 == 0) warpSums[threadIdx.x / 32][i] = values[i].v;
    DOOB_SYNC
    if (WARP_COUNT == 1) return;
    DOOB_PARALLEL_FOR (i, count) {
        S total = 0;
        DOOB_UNROLL
        for (int warp = 0; warp < WARP_COUNT; warp++) total += warpSums[warp][i];
        totals[i] = total;
    }
    DOOB_SYNC
    DOOB_UNROLL
    for (int i = 0; i < count; i++) values[i].v = totals[i];
}

}  // namespace doob
