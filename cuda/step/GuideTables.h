/** The tables of one guide channel. Guided atoms are indexed from 0, contiguously by group. */
typedef struct {
    int atomCount, groupCount;
    int segmentCount;   ///< the number of equal time segments in `schedule`
    int gainKnotCount;  ///< the number of equally spaced knots of the piecewise linear gains
    int usesAlignment;  ///< whether the mean path is superposed on the atoms at each step
    Scalar duration, totalMass;
    DOOB_TABLE const int* groupEnds;
    DOOB_TABLE const Scalar* masses;
    /**
     * Polynomial coefficients of μ and p: (segmentCount, ascending powers, 2, atomCount, 3).
     * Centered on the center of mass if usesAlignment is set.
     */
    DOOB_TABLE const Scalar* schedule;
} Guide;
