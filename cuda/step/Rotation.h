// Branch-free computation of the optimal superposition rotation of two structures.

typedef struct {
    Vector x, y, z;  ///< rows
} Matrix;

DOOB_FUNCTION Vector loadVector(DOOB_SCRATCH const Scalar* rows, int k) {
    return makeVector(rows[3 * k], rows[3 * k + 1], rows[3 * k + 2]);
}

DOOB_FUNCTION Vector applyRotation(Matrix r, Vector v) {
    return makeVector(dot(r.x, v), dot(r.y, v), dot(r.z, v));
}

DOOB_FUNCTION Vector applyInverseRotation(Matrix r, Vector v) {
    return r.x * v.x + r.y * v.y + r.z * v.z;
}

/**
 * Returns the rotation R that minimizes Σ weight |R a - b|², given s = Σ weight a bᵀ.
 *
 * Its quaternion q is the leading eigenvector of Horn's 4 × 4 matrix. Repeated squaring of that
 * matrix converges to q qᵀ, in which R is linear. For collinear atoms the rotation about their axis
 * is degenerate. R is then the mean over those rotations, which is exact for points on the axis.
 */
DOOB_FUNCTION Matrix computeOptimalRotation(Matrix s) {
    Real shiftSquared = (dot(s.x, s.x) + dot(s.y, s.y) + dot(s.z, s.z)) * 3 + 1e-20f;
    Real spectralShift = shiftSquared * rsqrt(shiftSquared);  // makes all eigenvalues ≥ 0
    Real p[4][4];
    p[0][0] = spectralShift + s.x.x + s.y.y + s.z.z;
    p[1][1] = spectralShift + s.x.x - s.y.y - s.z.z;
    p[2][2] = spectralShift - s.x.x + s.y.y - s.z.z;
    p[3][3] = spectralShift - s.x.x - s.y.y + s.z.z;
    p[0][1] = p[1][0] = s.y.z - s.z.y;
    p[0][2] = p[2][0] = s.z.x - s.x.z;
    p[0][3] = p[3][0] = s.x.y - s.y.x;
    p[1][2] = p[2][1] = s.x.y + s.y.x;
    p[1][3] = p[3][1] = s.z.x + s.x.z;
    p[2][3] = p[3][2] = s.y.z + s.z.y;
    for (int squaring = 0; squaring < ROTATION_SQUARING_COUNT; squaring++) {
        Real square[4][4];
        for (int i = 0; i < 4; i++)
            for (int j = 0; j < 4; j++)
                square[i][j] = j < i ? square[j][i]
                                     : (p[i][0] * p[0][j] + p[i][1] * p[1][j]) +
                                           (p[i][2] * p[2][j] + p[i][3] * p[3][j]);
        Real scale = 1 / ((square[0][0] + square[1][1]) + (square[2][2] + square[3][3]));
        for (int i = 0; i < 4; i++)
            for (int j = 0; j < 4; j++) p[i][j] = square[i][j] * scale;
    }
    const Matrix rotation = {
        makeVector(p[0][0] + p[1][1] - p[2][2] - p[3][3], (p[1][2] - p[0][3]) * 2,
                   (p[1][3] + p[0][2]) * 2),
        makeVector((p[1][2] + p[0][3]) * 2, p[0][0] - p[1][1] + p[2][2] - p[3][3],
                   (p[2][3] - p[0][1]) * 2),
        makeVector((p[1][3] - p[0][2]) * 2, (p[2][3] + p[0][1]) * 2,
                   p[0][0] - p[1][1] - p[2][2] + p[3][3])};
    return rotation;
}
