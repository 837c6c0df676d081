// Feedback laws that are linear in the deviation δ from a mean path. Python computes their tables.
//
// Output 0 is an acceleration. On an analytic potential it is the guide's control. On a Gaussian
// path it is the only term in the update of δx (first order) or δv (second order); in second order,
// output 1 is the increment of δx.

/** The knot interval that contains a step, and the interpolation fraction u within it. */
typedef struct {
    int row, rowLength;  ///< the index of the left knot, and the number of entries per row
    Scalar u;
} KnotInterval;

DOOB_FUNCTION KnotInterval findKnotInterval(Feedback law, int step) {
    int low = 0, high = law.knotCount - 1;
    while (high - low > 1) {
        const int middle = (low + high) / 2;
        if (law.knots[middle] <= step)
            low = middle;
        else
            high = middle;
    }
    const KnotInterval interval = {
        low, law.coordinateCount * (law.outputCount * law.inputCount * law.blockSize + 1),
        (Scalar)(step - law.knots[low]) / (law.knots[high] - law.knots[low])};
    return interval;
}

/**
 * Sets mean[0] to coordinate i of the mean path at the start of `step`, and mean[1] to its
 * velocity.
 */
DOOB_FUNCTION void evaluateMeanPath(Feedback law, int step, int i, Scalar* mean) {
    Scalar u;
    const int segment = findSegment((Scalar)step / law.stepCount, law.segmentCount, &u);
    evaluatePolynomial(law.means + segment * POLYNOMIAL_COEFFICIENT_COUNT * law.coordinateCount + i,
                       law.coordinateCount, u, mean);
    mean[1] *= law.segmentCount / law.duration;
}

DOOB_FUNCTION Scalar interpolateEntry(Feedback law, KnotInterval interval, int index) {
    DOOB_TABLE const float* leftEntry =
        law.rows + (size_t)interval.row * interval.rowLength + index;
    return leftEntry[0] * (1 - interval.u) + leftEntry[interval.rowLength] * interval.u;
}

/**
 * Returns coordinate i of `output`, for a `state` of shape (inputCount, coordinateCount).
 *
 * @param firstInput  0 for all terms; 1 omits the bias and the δx term, which a Force can supply
 */
DOOB_FUNCTION Real computeFeedbackOutput(Feedback law, KnotInterval interval, int output, int i,
                                         int firstInput, DOOB_SCRATCH const Real* state) {
    const int matrixSize = law.coordinateCount * law.blockSize, column = law.blockSize == 1 ? i : 0;
    Real sum = output + firstInput > 0
                   ? 0
                   : interpolateEntry(law, interval, interval.rowLength - law.coordinateCount + i);
    for (int input = firstInput; input < law.inputCount; input++)
        for (int j = 0; j < law.blockSize; j++)
            sum += state[input * law.coordinateCount + column + j] *
                   interpolateEntry(
                       law, interval,
                       (output * law.inputCount + input) * matrixSize + i * law.blockSize + j);
    return sum;
}

/** Sets next[0] to coordinate i of δx after a Gaussian step, and in second order next[1] to δv. */
DOOB_FUNCTION void propagateDeviation(Feedback law, KnotInterval interval, int i, Real acceleration,
                                      DOOB_SCRATCH const Real* state, Real* next) {
    const int lastInput = law.order - 1;
    next[0] = next[1] =
        state[lastInput * law.coordinateCount + i] + acceleration * law.accelerationScale;
    if (lastInput > 0) next[0] = state[i] + computeFeedbackOutput(law, interval, 1, i, 0, state);
}
