// Standard normal variates, indexed by seed, stream, path, step and coordinate.
#pragma once

#include "Kernels.h"
#include "SimdMath.h"
#include "Step.h"

namespace doob::DOOB_ISA {

using Floats = SimdVector<float>;
typedef uint32_t Words __attribute__((vector_size(SIMD_BYTES)));

/** The position of each lane in its noise stream: an index, and a 64-bit step count. */
struct NoiseCounter {
    Words noiseIndex, stepLow, stepHigh;

    DOOB_INLINE NoiseCounter advance(uint64_t stepCount) const {
        const Words low = stepLow + uint32_t(stepCount);
        const Words carry = (Words)(low < stepLow) & 1;
        return {noiseIndex, low, stepHigh + uint32_t(stepCount >> 32) + carry};
    }
};

/** Converts two random words per lane to two standard normals, by the Box-Muller transform. */
DOOB_INLINE void applyBoxMuller(Words first, Words second, Floats* normals) {
    auto convertToFloats = [](Words bits) {
        return Floats(__builtin_convertvector((Floats::Mask)bits, Floats::Values));
    };
    Floats radius2 = log((convertToFloats(first >> 1) + 0.5) * 0x1p-31) * -2.0 + 1e-20;
    Floats radius = radius2 * rsqrt(radius2);
    // `second` gives an angle in [-π/2, π/2]. The low bit of `first` selects the half plane.
    Floats angle = convertToFloats(second) * (PI * 0x1p-32), square = -angle * angle;
    radius = (Floats::Values)((Words)radius.v ^ (first << 31));
    normals[0] = radius * sumFactorialSeries<7, 0, 2>(square);
    normals[1] = radius * sumFactorialSeries<6, 1, 2>(square) * angle;
}

/** Generates the normals of coordinates 4 × block to 4 × block + 3. */
DOOB_INLINE void generateFourNormals(NoiseKey key, const NoiseCounter& counter, Words block,
                                     Floats* normals) {
    Words x[4] = {block, counter.noiseIndex, counter.stepLow, counter.stepHigh};
    Random<Words>::applyThreefry(x, key.seed, key.seed >> 32, key.stream);
    applyBoxMuller(x[0], x[1], normals);
    applyBoxMuller(x[2], x[3], normals + 2);
}

/** Generates one step's noise, with one path per lane. Writes up to 3 entries past `count`. */
inline void generateSimdNoise(NoiseKey key, const NoiseCounter& counter, int count, Floats* noise) {
    for (uint32_t block = 0; int(4 * block) < count; block++)
        generateFourNormals(key, counter, Words{} + block, noise + 4 * block);
}

/** Generates the same values for a single path, vectorized over its coordinates. */
inline void generatePathNoise(NoiseKey key, uint32_t pathIndex, uint64_t step, int count,
                              double* noise) {
    const NoiseCounter counter = NoiseCounter{Words{} + pathIndex, {}, {}}.advance(step);
    Words blocks;
    for (int lane = 0; lane < Floats::LANE_COUNT; lane++) blocks[lane] = lane;
    for (int first = 0; first < count;
         first += 4 * Floats::LANE_COUNT, blocks += Floats::LANE_COUNT) {
        Floats normals[4];
        generateFourNormals(key, counter, blocks, normals);
        for (int k = 0; k < 4 * Floats::LANE_COUNT && first + k < count; k++)
            noise[first + k] = normals[k % 4].v[k / 4];
    }
}

}  // namespace doob::DOOB_ISA
