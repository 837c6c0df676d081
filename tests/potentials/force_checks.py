"""Systems and assertions that the tests of BatchedForces share."""

import numpy as np
import openmm
import openmmdoob as doob
from cases import create_peptide
from oracles import assert_close, compute_reference_forces


def assert_matches_reference(system, x, single_precision_tolerance=1e-4):
    """Compares both precisions with the Reference platform, and returns the BatchedForces."""
    batched = doob.BatchedForces(system)
    for dtype, tolerance in ((np.float64, 1e-9), (np.float32, single_precision_tolerance)):
        positions = x.astype(dtype)
        expected_results = compute_reference_forces(system, positions)
        for actual, expected in zip(batched(positions), expected_results, strict=True):
            assert actual.dtype == dtype
            assert_close(actual, expected, tolerance)
    return batched


def compute_reference_hessian_vector(system, x, vectors, step):
    """A central difference of the Reference platform's forces along `vectors`."""
    forward_forces = compute_reference_forces(system, x + step * vectors)[1]
    backward_forces = compute_reference_forces(system, x - step * vectors)[1]
    return (backward_forces - forward_forces) / (2 * step)


def create_peptide_with_pooled_force():
    """Alanine dipeptide with a restraint that the fused kernels do not support."""
    case = create_peptide()
    force = openmm.CustomCompoundBondForce(2, "300*distance(p1, p2)^4")
    force.addBond([1, 18])
    case.system.addForce(force)
    return case


def find_nonbonded_force(system):
    (force,) = (f for f in system.getForces() if isinstance(f, openmm.NonbondedForce))
    return force
