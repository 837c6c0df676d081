// The guide: the control acceleration that makes the heavy atoms track a mean path.
//
// In the frame that optimally superposes the mean path μ on the atoms, let d = x - μ and
// w = v - μ'. Then
//
//   a = FEEDFORWARD_GAIN p - k d - ⟨GROUP_POSITION_GAIN d + GROUP_VELOCITY_GAIN w⟩
//       - TANGENT_VELOCITY_GAIN μ' (μ'·w) / (μ'·μ' + ε)
//   k = POSITION_GAIN + NONLINEAR_GAIN ⟨d²⟩² / (⟨d²⟩² + NONLINEAR_LENGTH_SCALE⁴)
//
// p is the feedforward control of the mean path, ⟨⟩ is the mean over an atom's group, and all means
// and inner products are mass-weighted. The velocity gains damp few degrees of freedom, so the
// others remain thermal. The nonlinear gain acts on the few paths with large deviations, which
// allows a low position gain for the rest.

typedef struct {
    /** The guided atoms' positions and velocities. computeGuideControl overwrites both. */
    DOOB_SCRATCH Vector *x, *v;
    /** μ followed by p, and their time derivatives: 6 × atomCount entries each. */
    DOOB_SCRATCH Scalar *scheduleValues, *scheduleRates;
    DOOB_LOCAL Matrix* rotation;
    DOOB_LOCAL Real* partialSums;
} Workspace;

DOOB_FUNCTION void evaluateSchedule(Guide guide, Scalar progress,
                                    DOOB_SCRATCH Scalar* DOOB_RESTRICT values,
                                    DOOB_SCRATCH Scalar* DOOB_RESTRICT rates) {
    Scalar u;
    const int columnCount = 6 * guide.atomCount,
              segment = findSegment(progress, guide.segmentCount, &u);
    DOOB_TABLE const Scalar* coefficients =
        guide.schedule + segment * POLYNOMIAL_COEFFICIENT_COUNT * columnCount;
    const Scalar segmentsPerTime = guide.segmentCount / guide.duration;
    DOOB_PARALLEL_FOR (column, columnCount) {
        Scalar valueAndDerivative[2];
        evaluatePolynomial(coefficients + column, columnCount, u, valueAndDerivative);
        values[column] = valueAndDerivative[0];
        rates[column] = valueAndDerivative[1] * segmentsPerTime;
    }
}

/** Linearly interpolates `knots`, of shape (gainKnotCount, GAIN_COUNT), at `progress`. */
DOOB_FUNCTION void interpolateGains(Guide guide, DOOB_TABLE const Real* knots, Scalar progress,
                                    Real* gains) {
    Scalar u;
    DOOB_TABLE const Real* leftKnot =
        knots + GAIN_COUNT * findSegment(progress, guide.gainKnotCount - 1, &u);
    for (int gain = 0; gain < GAIN_COUNT; gain++)
        gains[gain] = leftKnot[gain] * (1 - u) + leftKnot[GAIN_COUNT + gain] * u;
}

/** The translation, translational velocity and rotation of the mean path's frame. */
typedef struct {
    Vector origin, velocity;
    Matrix rotation;
} Frame;

DOOB_FUNCTION Frame alignMeanPath(Guide guide, Workspace workspace) {
    const Vector zero = makeVector(0, 0, 0);
    Frame frame = {zero, zero, {makeVector(1, 0, 0), makeVector(0, 1, 0), makeVector(0, 0, 1)}};
    if (guide.usesAlignment) {
        const Vector reference = workspace.x[0];  // limits cancellation far from the origin
        Vector sums[5] = {zero, zero, zero, zero, zero};
        DOOB_PARALLEL_FOR (k, guide.atomCount) {
            const Vector weightedOffset = (workspace.x[k] - reference) * guide.masses[k];
            for (int axis = 0; axis < 3; axis++)
                sums[axis] += weightedOffset * workspace.scheduleValues[3 * k + axis];
            sums[3] += weightedOffset;
            sums[4] += workspace.v[k] * guide.masses[k];
        }
        sumOverThreads(sums, 5, workspace.partialSums);
        const Matrix covariance = {sums[0], sums[1], sums[2]};
        DOOB_PARALLEL_FOR (thread, 1) *workspace.rotation = computeOptimalRotation(covariance);
        DOOB_SYNC
        frame.rotation = *workspace.rotation;
        frame.origin = reference + sums[3] * (1 / guide.totalMass);
        frame.velocity = sums[4] * (1 / guide.totalMass);
    }
    return frame;
}

/** Replaces workspace.x[k] with the control acceleration of guided atom k. */
DOOB_FUNCTION void computeGuideControl(Guide guide, const Real* gains, Workspace workspace) {
    const Frame frame = alignMeanPath(guide, workspace);
    Vector tangentProducts = makeVector(0, 0, 0);  // μ'·w and μ'·μ'
    DOOB_PARALLEL_FOR (k, guide.atomCount) {
        const Vector tangent = loadVector(workspace.scheduleRates, k);
        const Vector d = applyInverseRotation(frame.rotation, workspace.x[k] - frame.origin) -
                         loadVector(workspace.scheduleValues, k);
        const Vector w =
            applyInverseRotation(frame.rotation, workspace.v[k] - frame.velocity) - tangent;
        tangentProducts.x += dot(w, tangent) * guide.masses[k];
        tangentProducts.y += dot(tangent, tangent) * guide.masses[k];
        workspace.x[k] = d;
        workspace.v[k] = d * gains[GROUP_POSITION_GAIN] + w * gains[GROUP_VELOCITY_GAIN];
    }
    sumOverThreads(&tangentProducts, 1, workspace.partialSums);
    // ε = 0.1 kJ/mol regularizes the tangent damping, which vanishes as μ' goes to zero.
    const Real tangentDamping =
        gains[TANGENT_VELOCITY_GAIN] * tangentProducts.x / (tangentProducts.y + 0.1f);
    DOOB_PARALLEL_FOR (group, guide.groupCount) {
        const int begin = group > 0 ? guide.groupEnds[group - 1] : 0, end = guide.groupEnds[group];
        Vector groupFeedback = makeVector(0, 0, 0);
        Real squaredDeviationSum = 0;
        Scalar mass = 0;
        for (int k = begin; k < end; k++) {
            groupFeedback += workspace.v[k] * guide.masses[k];
            squaredDeviationSum += dot(workspace.x[k], workspace.x[k]) * guide.masses[k];
            mass += guide.masses[k];
        }
        groupFeedback = groupFeedback * (1 / mass);
        const Real scaledDeviation = squaredDeviationSum / (gains[NONLINEAR_LENGTH_SCALE] *
                                                            gains[NONLINEAR_LENGTH_SCALE] * mass),
                   scaledDeviationSquared = scaledDeviation * scaledDeviation;
        const Real positionGain = gains[POSITION_GAIN] + gains[NONLINEAR_GAIN] *
                                                             scaledDeviationSquared /
                                                             (scaledDeviationSquared + 1);
        for (int k = begin; k < end; k++) {
            const Vector feedforward =
                loadVector(workspace.scheduleValues, guide.atomCount + k) * gains[FEEDFORWARD_GAIN];
            const Vector feedback =
                groupFeedback + loadVector(workspace.scheduleRates, k) * tangentDamping;
            workspace.x[k] = applyRotation(frame.rotation,
                                           feedforward - workspace.x[k] * positionGain - feedback);
        }
    }
    DOOB_SYNC
}
