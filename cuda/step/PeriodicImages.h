// Removes periodic wrapping, using only the current positions.
//
// OpenMM's platforms and users may translate molecules by box vectors at any time. These functions
// keep no state between steps, so such translations do not affect them. The rows of `box` are the
// box vectors.

/** Returns the lattice vector nearest to d, provided that the remainder is under half the box. */
DOOB_FUNCTION Vector findNearestLatticeVector(Matrix box, Vector d) {
    Vector sum = box.z * floor(d.z / box.z.z + 0.5f);
    sum += box.y * floor((d.y - sum.y) / box.y.y + 0.5f);
    return sum + box.x * floor((d.x - sum.x) / box.x.x + 0.5f);
}

/**
 * Moves each atom to the periodic image nearest its parent in a spanning tree, by pointer jumping.
 *
 * @param ancestors  (levelCount, atomCount): each atom's 1st, 2nd, 4th, ... ancestor, or the root
 * @param shifts     scratch of shape (2, atomCount), double-buffered between levels
 */
DOOB_FUNCTION void unwrapAlongTree(Matrix box, DOOB_TABLE const int* ancestors, int levelCount,
                                   int atomCount, DOOB_SCRATCH Vector* x,
                                   DOOB_SCRATCH Vector* shifts) {
    DOOB_PARALLEL_FOR (k, atomCount)
        shifts[k] = findNearestLatticeVector(box, x[k] - x[ancestors[k]]);
    for (int level = 0; level < levelCount; level++) {
        DOOB_SYNC
        const int readOffset = level % 2 * atomCount, writeOffset = atomCount - readOffset;
        DOOB_PARALLEL_FOR (k, atomCount)
            shifts[writeOffset + k] =
                shifts[readOffset + k] + shifts[readOffset + ancestors[level * atomCount + k]];
    }
    DOOB_PARALLEL_FOR (k, atomCount) x[k] -= shifts[levelCount % 2 * atomCount + k];
    DOOB_SYNC
}

/** Moves each atom to the periodic image nearest its target position. */
DOOB_FUNCTION void moveToNearestImages(Matrix box, DOOB_SCRATCH const Scalar* targets,
                                       int atomCount, DOOB_SCRATCH Vector* x) {
    DOOB_PARALLEL_FOR (k, atomCount)
        x[k] -= findNearestLatticeVector(box, x[k] - loadVector(targets, k));
    DOOB_SYNC
}

/** Unwraps x along the tree if `usesAlignment` is set, and otherwise relative to `targets`. */
DOOB_FUNCTION void unwrapPositions(int usesAlignment, Matrix box, DOOB_TABLE const int* ancestors,
                                   int levelCount, DOOB_SCRATCH const Scalar* targets,
                                   int atomCount, DOOB_SCRATCH Vector* x,
                                   DOOB_SCRATCH Vector* shifts) {
    if (usesAlignment)
        unwrapAlongTree(box, ancestors, levelCount, atomCount, x, shifts);
    else
        moveToNearestImages(box, targets, atomCount, x);
}
