// Counter-based random bits: Threefry-4x32 with 13 rounds (Salmon et al., SC11).
// The output depends only on the key and the counter, so there is no shared generator state.

/** Replaces the four-word counter x with random bits. Word is a 32-bit scalar or SIMD vector. */
DOOB_FUNCTION void applyThreefry(Word* x, unsigned seedLow, unsigned seedHigh, unsigned stream) {
    const int rotations[8][2] = {{10, 26}, {11, 21}, {13, 27}, {23, 5},
                                 {6, 20},  {17, 11}, {25, 10}, {18, 20}};
    const unsigned keys[5] = {seedLow, seedHigh, stream, 0,
                              0x1BD11BDA ^ seedLow ^ seedHigh ^ stream};
#ifdef DOOB_DEVICE
#pragma unroll
#else
#pragma GCC unroll 13
#endif
    for (int roundIndex = 0; roundIndex < 13; roundIndex++) {
        if (roundIndex % 4 == 0) {
            for (int i = 0; i < 4; i++) x[i] += keys[(roundIndex / 4 + i) % 5];
            x[3] += (unsigned)(roundIndex / 4);
        }
        for (int pair = 0; pair < 2; pair++) {
            const int sumIndex = 2 * pair, mixIndex = (roundIndex + pair) % 2 == 0 ? 1 : 3;
            const int rotationBits = rotations[roundIndex % 8][pair];
            x[sumIndex] += x[mixIndex];
            x[mixIndex] = ((x[mixIndex] << rotationBits) | (x[mixIndex] >> (32 - rotationBits))) ^
                          x[sumIndex];
        }
    }
}
