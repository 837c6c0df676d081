"""Torsions, superposition and RMSD, compared with mdtraj and SciPy."""

import mdtraj
import numpy as np
import pytest
from cases import PHI, PSI, apply_random_rigid_motion, perturb_positions
from hypothesis import given
from hypothesis import strategies as st
from openmmdoob.core.geometry import compute_torsions, superpose
from openmmdoob.structures.peptide_builder import alanine_peptide
from oracles import assert_close, compute_dihedrals
from scipy.spatial.transform import Rotation

SEEDS = st.integers(0, 2**32)
ANGLES = st.floats(-179, 179)


@given(phi=ANGLES, psi=ANGLES)
def test_built_peptide_has_requested_torsions(phi, psi):
    _, x = alanine_peptide([(phi, psi)])
    np.testing.assert_allclose(compute_dihedrals(x, PHI, PSI), [[phi, psi]], atol=0.05)
    np.testing.assert_allclose(np.degrees(compute_torsions(x, [PHI, PSI])), [phi, psi], atol=1e-6)


@given(seed=SEEDS, atom_count=st.integers(3, 20))
def test_superposition_matches_scipy(seed, atom_count):
    rng = np.random.default_rng(seed)
    x, reference = rng.normal(size=(2, atom_count, 3))
    weights = rng.uniform(1, 16, atom_count)
    centered_x = x - np.average(x, axis=0, weights=weights)
    reference_centroid = np.average(reference, axis=0, weights=weights)
    rotation, _ = Rotation.align_vectors(reference - reference_centroid, centered_x, weights)
    expected = rotation.apply(centered_x) + reference_centroid
    assert_close(superpose(x, reference, weights), expected, 1e-8)


@given(seed=SEEDS)
def test_rmsd_matches_mdtraj(model, seed):
    problem = model.transition
    x = apply_random_rigid_motion(perturb_positions(problem.end, 1, 0.02, seed)[0], seed)
    frames = mdtraj.Trajectory([x, problem.start], mdtraj.Topology.from_openmm(problem.topology))
    expected = mdtraj.rmsd(frames, frames, 1, frames.topology.select("not element H"))[0]
    rmsd = problem.endpoints.molecule.compute_rmsd(x, problem.start)
    assert rmsd == pytest.approx(expected, abs=1e-4)
