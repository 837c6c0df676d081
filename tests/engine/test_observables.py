"""Collective variables and state labels from the kernels, against mdtraj, SciPy and NumPy."""

import numpy as np
import pytest
from cases import PHI, PSI, TRICLINIC, create_peptide, perturb_positions
from hypothesis import given
from hypothesis import strategies as st
from openmmdoob.chemistry.molecule import Molecule
from openmmdoob.chemistry.symmetry import find_symmetries
from openmmdoob.chemistry.topology import build_bond_graph, find_heavy_atoms
from openmmdoob.engine.collective_variables import (
    ContactFraction,
    Coordinate,
    Distance,
    Interval,
    Rmsd,
    Torsion,
)
from openmmdoob.engine.observables import NO_STATE, Observables
from openmmdoob.peptide import build_peptide
from oracles import compute_dihedrals
from scipy.spatial.transform import Rotation

START = create_peptide().start


def evaluate_variables(variables, positions, box=None):
    return Observables(positions.shape[-2], variables, box=box).evaluate(positions).values


def create_rmsd(reference, is_floating=True):
    molecule = Molecule(np.ones(len(reference), bool), is_floating, [])
    return Rmsd(molecule, reference, np.arange(len(reference)))


def test_torsions_distances_and_coordinates_match_mdtraj_and_numpy():
    x = perturb_positions(START, 101, standard_deviation=0.1)
    values = evaluate_variables(
        [Torsion(PHI), Torsion(PSI), Distance((1, 18)), Coordinate(5, 2)], x
    )
    np.testing.assert_allclose(np.degrees(values[:, :2]), compute_dihedrals(x, PHI, PSI), atol=0.01)
    np.testing.assert_allclose(values[:, 2], np.linalg.norm(x[:, 1] - x[:, 18], axis=1), 1e-5)
    np.testing.assert_allclose(values[:, 3], x[:, 5, 2], 1e-6)


def test_distances_use_the_minimum_image_in_a_triclinic_box():
    random = np.random.default_rng(0)
    x = random.uniform(-0.3, 0.3, (50, 2, 3))
    shifted = x + random.integers(-2, 3, x.shape) @ TRICLINIC
    values = evaluate_variables([Distance((0, 1))], shifted, TRICLINIC)
    np.testing.assert_allclose(values[:, 0], np.linalg.norm(x[:, 0] - x[:, 1], axis=1), atol=1e-5)


def test_contact_fraction_matches_its_definition():
    x, pairs = (
        perturb_positions(START, 20, standard_deviation=0.05),
        np.transpose(np.triu_indices(22, 8)),
    )
    cutoffs = np.linspace(0.3, 0.7, len(pairs))
    distances = np.linalg.norm(x[:, pairs[:, 0]] - x[:, pairs[:, 1]], axis=-1)
    expected = (1 / (1 + np.exp(30 * (distances - cutoffs)))).mean(axis=1)
    values = evaluate_variables([ContactFraction(pairs, cutoffs, 30)], x)
    np.testing.assert_allclose(values[:, 0], expected, atol=1e-5)


@given(
    atom_count=st.integers(2, 40),
    aspect_ratio=st.sampled_from([1, 10, 1e9]),
    seed=st.integers(0, 2**16),
)
def test_rmsd_matches_scipy_for_compact_elongated_and_collinear_references(
    atom_count, aspect_ratio, seed
):
    random = np.random.default_rng(seed)
    reference = random.normal(0, 0.5, (atom_count, 3)) / [1, aspect_ratio, aspect_ratio]
    x = Rotation.random(rng=random).apply(reference + random.normal(0, 0.1, reference.shape)) + 3
    centered = [structure - structure.mean(axis=0) for structure in (reference, x)]
    singular_values = np.linalg.svd(covariance := centered[0].T @ centered[1], compute_uv=False)
    overlap = singular_values @ [1, 1, np.sign(np.linalg.det(covariance))]
    expected = (np.square(centered).sum() - 2 * overlap) / atom_count
    (actual,) = evaluate_variables([create_rmsd(reference)], x)
    assert actual**2 == pytest.approx(expected, abs=2e-5)


def test_rmsd_in_a_fixed_frame_is_not_superposed():
    (actual,) = evaluate_variables([create_rmsd(START, is_floating=False)], START + 0.1)
    assert actual == pytest.approx(0.1 * 3**0.5, rel=1e-5)


def test_rmsd_ignores_a_ring_flip_and_a_carboxylate_flip():
    topology, reference = build_peptide("FD", [(-80, 150, -65, 95), (-80, 150, -70, -30)], True)
    flipped = build_peptide("FD", [(-80, 150, -65, -85), (-80, 150, -70, 150)], True)[1]
    heavy_mask = find_heavy_atoms(topology, np.ones(len(reference)))
    elements = [atom.element.symbol for atom in topology.atoms()]
    symmetries = find_symmetries(build_bond_graph(topology), elements, heavy_mask)
    # The molecule's atoms follow three others in the evaluated positions.
    x = np.pad(perturb_positions(flipped, 30, standard_deviation=0.01), [(0, 0), (3, 0), (0, 0)])
    molecules = [Molecule(heavy_mask, True, each) for each in (symmetries, [])]
    variables = [Rmsd(each, reference, 3 + np.arange(len(reference))) for each in molecules]
    symmetric, labeled = evaluate_variables(variables, x).T
    np.testing.assert_allclose(symmetric, molecules[0].compute_rmsd(x[:, 3:], reference), atol=1e-5)
    assert symmetric.max() < 0.025 and labeled.min() > 0.09


@given(low=st.floats(-720, 720), width=st.floats(1, 359))
def test_torsion_intervals_are_periodic(low, width):
    x = perturb_positions(START, 64, standard_deviation=0.2)
    interval = Interval(Torsion(PHI), *np.radians([low, low + width]))
    labels = Observables(22, states=[[interval]]).evaluate(x).labels
    offsets = (compute_dihedrals(x, PHI)[:, 0] - low) % 360
    is_decidable = np.abs(offsets[:, None] - [0, width, 360]).min(axis=1) > 0.01
    np.testing.assert_array_equal((labels == 0)[is_decidable], (offsets <= width)[is_decidable])


def test_label_is_the_first_state_whose_intervals_all_hold():
    x_range, y_range = (Interval(Coordinate(0, axis), 0, 1) for axis in (0, 1))
    observables = Observables(1, states=[[x_range, y_range], [x_range]])
    points = np.array([[0.5, 0.5, 0], [1, 1, 0], [0.5, 2, 0], [2, 0.5, 0], [np.nan, 0.5, 0]])
    assert observables.evaluate(points[:, None]).labels.tolist() == [0, 0, 1, NO_STATE, NO_STATE]


def test_rejects_an_atom_index_outside_the_system():
    with pytest.raises(IndexError, match="atom index 22"):
        evaluate_variables([Distance((0, 22))], START)
