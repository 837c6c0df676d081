"""Equivalent atoms, mainly in the villin headpiece, which has most types of side chain."""

import numpy as np
import pytest
from cases import (
    create_argon_pair,
    create_butanoate,
    create_peptide,
    load_villin,
    perturb_positions,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from openmmdoob.chemistry.molecule import Molecule
from openmmdoob.chemistry.symmetry import find_symmetries, match_equivalent_atoms
from openmmdoob.chemistry.topology import build_bond_graph
from openmmdoob.engine.collective_variables import Rmsd
from openmmdoob.engine.observables import Observables
from scipy.spatial.transform import Rotation

# The IUPAC names of the heavy atoms that each residue's symmetry permutes.
EQUIVALENT_HEAVY_ATOMS = {
    "ARG": {"NH1", "NH2"},
    "ASP": {"OD1", "OD2"},
    "GLU": {"OE1", "OE2"},
    "LEU": {"CD1", "CD2"},
    "PHE": {"CD1", "CD2", "CE1", "CE2"},
    "VAL": {"CG1", "CG2"},
}


def create_molecule(topology):
    elements = [atom.element.symbol for atom in topology.atoms()]
    heavy_mask = np.array(elements) != "H"
    symmetries = find_symmetries(build_bond_graph(topology), elements, heavy_mask)
    return Molecule(heavy_mask, is_floating=True, symmetries=symmetries)


@pytest.fixture(scope="module")
def villin():
    topology, positions = load_villin()
    return topology, positions, create_molecule(topology)


def test_heavy_symmetries_are_side_chains_and_c_terminus(villin):
    topology, _, molecule = villin
    atoms, residues = list(topology.atoms()), list(topology.residues())
    expected = {
        (residue.index, frozenset(EQUIVALENT_HEAVY_ATOMS[residue.name]))
        for residue in residues
        if residue.name in EQUIVALENT_HEAVY_ATOMS
    }
    expected.add((residues[-1].index, frozenset({"O", "OXT"})))
    actual = set()
    for symmetry in molecule.symmetries:
        if group := [atoms[i] for i in symmetry.atoms if molecule.heavy_mask[i]]:
            actual.add((group[0].residue.index, frozenset(atom.name for atom in group)))
    assert actual == expected


@settings(max_examples=10)
@given(seed=st.integers(0, 2**32))
def test_matching_inverts_random_permutation(villin, seed):
    topology, x, molecule = villin
    rng = np.random.default_rng(seed)
    labels = np.arange(len(x))
    for symmetry in molecule.symmetries:
        permutation = symmetry.permutations[rng.integers(len(symmetry.permutations))]
        labels = symmetry.permute_labels(labels, permutation)
    graph = build_bond_graph(topology)
    assert all(graph.has_edge(labels[i], labels[j]) for i, j in graph.edges)
    permuted = perturb_positions(x, 1, 0.002, seed)[0][labels]
    assert np.abs(permuted - x).max() > 0.1
    restored = permuted[match_equivalent_atoms(molecule.symmetries, permuted, x)]
    assert np.abs(restored - x).max() < 0.015
    assert molecule.compute_rmsd(permuted, x) < 0.005


@given(
    create_case=st.sampled_from([create_argon_pair, create_butanoate, create_peptide]),
    standard_deviation=st.floats(0.003, 0.1),
    seed=st.integers(0, 99),
)
def test_the_kernel_rmsd_agrees_with_compute_rmsd(create_case, standard_deviation, seed):
    _, topology, start, _ = create_case()
    molecule = create_molecule(topology)
    rotation = Rotation.random(random_state=seed).as_matrix()
    x = perturb_positions(start, 200, standard_deviation, seed) @ rotation + 5
    x[::2] *= -1
    x[7] = np.nan
    observables = Observables(len(start), [Rmsd(molecule, start, np.arange(len(start)))])
    actual = observables.evaluate(x).values[:, 0]
    np.testing.assert_allclose(actual**2, molecule.compute_rmsd(x, start) ** 2, atol=5e-7)
