/**
 * The linear feedback law of one channel. It acts on the first `dimensionCount` axes of each atom.
 *
 * A row holds one matrix of shape (coordinateCount, blockSize) per output and input, followed by a
 * bias vector. The inputs are δx, then δv in second order, then ξ for a stochastic Gaussian path.
 */
typedef struct {
    int coordinateCount, dimensionCount;
    int blockSize;  ///< 1 for diagonal matrices, otherwise coordinateCount
    int order, inputCount, outputCount;
    int knotCount, segmentCount, stepCount;
    Scalar duration;
    Scalar accelerationScale;  ///< converts an acceleration to a one-step increment: dt or dt / γ
    DOOB_TABLE const int* knots;     ///< step indices of the rows; others interpolate linearly
    DOOB_TABLE const float* rows;    ///< one row per knot
    DOOB_TABLE const Scalar* means;  ///< polynomials: (segments, ascending powers, coordinates)
} Feedback;
