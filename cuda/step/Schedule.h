// Piecewise polynomial functions of time, on segments of equal length.

/**
 * Returns the index of the segment of [0, 1] that contains `progress`, and sets u to the fraction
 * within that segment.
 */
DOOB_FUNCTION int findSegment(Scalar progress, int segmentCount, Scalar* u) {
    const int segment =
        progress * segmentCount < segmentCount ? (int)(progress * segmentCount) : segmentCount - 1;
    *u = progress * segmentCount - segment;
    return segment;
}

/**
 * Evaluates a polynomial and its derivative at u. `coefficients` are in ascending powers, `stride`
 * elements apart.
 */
DOOB_FUNCTION void evaluatePolynomial(DOOB_TABLE const Scalar* coefficients, int stride, Scalar u,
                                      Scalar* valueAndDerivative) {
    valueAndDerivative[0] = valueAndDerivative[1] = 0;
    for (int power = POLYNOMIAL_COEFFICIENT_COUNT - 1; power >= 0; power--) {
        valueAndDerivative[1] = valueAndDerivative[1] * u + valueAndDerivative[0];
        valueAndDerivative[0] = valueAndDerivative[0] * u + coefficients[power * stride];
    }
}
