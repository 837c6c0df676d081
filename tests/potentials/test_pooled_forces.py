"""Forces that the fused kernels do not support, which run in a pool of OpenMM Contexts."""

import numpy as np
import openmm
import pytest
from cases import create_peptide, perturb_positions
from force_checks import (
    assert_matches_reference,
    create_peptide_with_pooled_force,
    find_nonbonded_force,
)
from openmm import app


def test_unsupported_force_type_is_pooled():
    system, _, start, _ = create_peptide_with_pooled_force()
    batched = assert_matches_reference(system, perturb_positions(start, 9))
    assert batched.pooled == ["CustomCompoundBondForce"]


@pytest.mark.parametrize("method", [app.CutoffNonPeriodic, app.CutoffPeriodic, app.LJPME])
def test_unsupported_nonbonded_method_is_pooled(method):
    _, topology, start, _ = create_peptide()
    topology.setUnitCellDimensions((2, 2, 2))
    system = app.ForceField("amber14-all.xml").createSystem(topology, method, 0.6)
    batched = assert_matches_reference(system, perturb_positions(start, 3))
    assert batched.pooled == ["NonbondedForce"]


def test_unpicklable_python_force_is_pooled():
    system, _, start, _ = create_peptide()

    def compute_harmonic_force(state):
        x = state.getPositions(asNumpy=True)._value
        return 50 * (x**2).sum(), -100 * x

    system.addForce(openmm.PythonForce(compute_harmonic_force))
    assert "PythonForce" in assert_matches_reference(system, perturb_positions(start, 5)).pooled


def test_virtual_site_forces_are_distributed_to_parent_atoms():
    system, _, start, _ = create_peptide()
    site_index = system.addParticle(0)
    system.setVirtualSite(site_index, openmm.TwoParticleAverageSite(4, 5, -0.5, 1.5))
    find_nonbonded_force(system).addParticle(-0.2, 1, 0)
    assert_matches_reference(system, perturb_positions(np.vstack([start, [9, 9, 9]]), 5))
