// The scalar Box-Muller transform. plugin/simd/Noise.h has the SIMD version.

/** Converts two random words to two standard normal variates. */
DOOB_FUNCTION void applyBoxMuller(unsigned first, unsigned second, float* normals) {
    const float uniform = ((float)(first >> 1) + 0.5f) / 2147483648.0f;
    const float radiusSquared = -2 * logf(uniform);
    const float radius = sqrtf(radiusSquared > 0 ? radiusSquared : 0) * (first & 1 ? -1 : 1);
    const float angle = (float)(int)second * (3.14159265f / 4294967296.0f);
    float cosine = 1, sine = 1;  // for |angle| ≤ π/2, Taylor series are faster than sinf and cosf
#pragma unroll
    for (int n = 12; n > 0; n -= 2) {
        cosine = 1 - cosine * (angle * angle) * (1.0f / (n * (n - 1)));
        sine = 1 - sine * (angle * angle) * (1.0f / (n * (n + 1)));
    }
    normals[0] = radius * cosine;
    normals[1] = radius * sine * angle;
}
