"""Atom matching is independent of residue boundaries, and PDB export is lossless."""

import io

import mdtraj
import networkx as nx
import numpy as np
import openmmdoob as doob
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openmm import app
from openmmdoob.cli.molecules import read_molecular_input
from openmmdoob.cli.training import create_transition
from openmmdoob.structures.isomorphism import find_isomorphism
from openmmdoob.structures.pdb_writer import format_pdb
from openmmdoob.structures.peptide_builder import build_peptide
from openmmdoob_arguments import create_parser
from oracles import compute_reference_forces
from structure_files import build_rows, format_atoms, read_endpoint_texts, write_pdb

CHARMM_CAP_NAMES = {
    "ACE": {"CH3": "CAY", "C": "CY", "O": "OY", "H1": "HY1", "H2": "HY2", "H3": "HY3"},
    "NME": {"N": "NT", "H": "HNT", "C": "CAT", "H1": "HT1", "H2": "HT2", "H3": "HT3"},
}


def merge_caps(rows):
    """Merges the caps into the terminal residues, as CHARMM's ACE and CT3 patches do."""
    residues = {row.number: row.residue for row in rows}

    def convert_row(row):
        if row.residue not in CHARMM_CAP_NAMES:
            return row._replace(name="HN" if row.name == "H" else row.name)
        number = row.number + (1 if row.residue == "ACE" else -1)
        name = CHARMM_CAP_NAMES[row.residue][row.name]
        return row._replace(name=name, number=number, residue=residues[number])

    return list(map(convert_row, rows))


def merge_residues(rows, seed=0):
    """One UNL residue, with element symbols for names and in random order."""
    order = np.random.default_rng(seed).permutation(len(rows))
    return [rows[i]._replace(name=rows[i].symbol, residue="UNL", number=1) for i in order]


def get_bonds(topology):
    return {frozenset((first.index, second.index)) for first, second in topology.bonds()}


def assert_round_trip(topology, positions):
    file = app.PDBFile(io.StringIO(format_pdb(topology, positions)))
    assert [a.element for a in file.topology.atoms()] == [a.element for a in topology.atoms()]
    assert [len(r) for r in file.topology.residues()] == [len(r) for r in topology.residues()]
    assert get_bonds(file.topology) == get_bonds(topology)
    np.testing.assert_allclose(file.getPositions(asNumpy=True)._value, positions, atol=1e-4)
    return file.topology


@settings(max_examples=12)
@given(
    sequence=st.text("ACDEFGHIKLMNPQRSTVWY", min_size=1, max_size=4),
    seed=st.integers(0, 2**32),
    layouts=st.permutations(["standard", "caps", "single"]),
)
def test_matches_and_exports_any_residue_partition(tmp_path_factory, sequence, seed, layouts):
    rows = build_rows(sequence, hydrogens=True, angles=(-70, 150))
    variants = {"standard": rows, "caps": merge_caps(rows), "single": merge_residues(rows, seed)}
    texts = [format_atoms(variants[layout]) for layout in layouts[:2]]
    topology, start, end = read_endpoint_texts(tmp_path_factory.mktemp("layouts"), *texts)
    np.testing.assert_allclose(start, [row.position for row in variants[layouts[0]]], atol=1e-4)
    np.testing.assert_array_equal(np.sort(end, axis=0), np.sort(start, axis=0))
    bonds = np.array([list(bond) for bond in get_bonds(topology)])
    assert np.linalg.norm(end[bonds[:, 0]] - end[bonds[:, 1]], axis=1).max() < 0.19
    assert_round_trip(topology, start)


def parse_arguments(directory, start, end, *options):
    for name, rows in (("start.pdb", start), ("end.pdb", end)):
        (directory / name).write_text(format_atoms(rows))
    paths = [str(directory / name) for name in ("start.pdb", "end.pdb")]
    return create_parser().parse_args(["train", *paths, "--out", "model.pt", *options])


@pytest.mark.parametrize("merge_rows", [merge_caps, merge_residues])
def test_merged_residues_have_same_energies_as_standard_residues(tmp_path, merge_rows):
    start, end = (build_rows("SRN", hydrogens=True, angles=a) for a in ((-140, 150), (-70, 140)))
    energies = []
    for rows in (start, merge_rows(start)):
        result = read_molecular_input(parse_arguments(tmp_path, rows, end))
        energies.append(compute_reference_forces(result.system, [result.start, result.end])[0])
        assert [r.name for r in result.topology.residues()] == ["ACE", "SER", "ARG", "ASN", "NME"]
    # An improper torsion depends slightly on the order of its atoms.
    np.testing.assert_allclose(*energies, atol=0.5)


def test_remaps_state_indices_after_atom_reordering(tmp_path):
    start, end = (build_rows("A", hydrogens=True, angles=a) for a in ((-150, 160), (60, -45)))
    merged = merge_residues(start)
    phi = [
        next(i for i, row in enumerate(merged) if row.position is start[index].position)
        for index in (4, 6, 8, 14)
    ]
    state = f"{','.join(map(str, phi))}:20:100"
    options = "--end-state", state, "--implicit-solvent", "none", "--duration", "1"
    transition = create_transition(parse_arguments(tmp_path, merged, end, *options))
    trajectory = mdtraj.Trajectory(transition.end, mdtraj.Topology.from_openmm(transition.topology))
    assert list(transition.end_state.ranges) == [tuple(mdtraj.compute_phi(trajectory)[0][0])]


@pytest.mark.parametrize(
    ("merge_rows", "capped"), [(merge_caps, True), (merge_residues, True), (merge_residues, False)]
)
def test_adds_missing_atoms_to_merged_residues(tmp_path, merge_rows, capped):
    rows = merge_rows([row for row in build_rows("HKD", capped) if row.name != "OXT"])
    result = read_molecular_input(parse_arguments(tmp_path, rows, rows))
    assert result.system.getNumParticles() == len(build_rows("HKD", capped, hydrogens=True))


@pytest.mark.parametrize(("sequence", "number"), [("MKV", 1), ("MKV", 2), ("AAAA", 1), ("AAAA", 3)])
@pytest.mark.parametrize("endpoint", ["start", "end"])
def test_error_identifies_missing_residue(tmp_path, sequence, number, endpoint):
    rows = build_rows(sequence, capped=False)
    texts = [format_atoms(rows), format_atoms([row for row in rows if row.number != number])]
    name = next(row.residue for row in rows if row.number == number)
    with pytest.raises(
        doob.InputError, match=rf"only the {endpoint} has {name} {number} \(chain A\)$"
    ):
        read_endpoint_texts(tmp_path, *(texts if endpoint == "start" else texts[::-1]))


def test_rejects_isomer_in_merged_residue(tmp_path):
    texts = format_atoms(build_rows("AL")), format_atoms(merge_residues(build_rows("AI")))
    with pytest.raises(doob.InputError, match=r"start has LEU 3 .* end has ILE 3"):
        read_endpoint_texts(tmp_path, *texts)


@settings(max_examples=40)
@given(seeds=st.tuples(st.integers(0, 4), st.integers(0, 4)), degree=st.integers(2, 3))
def test_isomorphism_agrees_with_networkx_on_regular_graphs(seeds, degree):
    first, second = (nx.random_regular_graph(degree, 10, seed) for seed in seeds)
    second = nx.relabel_nodes(second, dict(enumerate(np.random.default_rng(0).permutation(10))))
    labels = [dict.fromkeys(graph, "C") for graph in (first, second)]
    mapping = find_isomorphism([first, second], labels, lambda _, candidates: candidates)
    assert (mapping is not None) == nx.is_isomorphic(first, second)
    assert mapping is None or all(second.has_edge(mapping[i], mapping[j]) for i, j in first.edges)


def test_pdb_round_trip_with_oversized_identifiers(tmp_path):
    topology, positions = build_peptide("GKGE", [(-140, 150)] * 4, capped=True)
    residues = list(topology.residues())
    for residue, number in zip(residues, [".", "7", "7", "123456", "3456", "A1"], strict=True):
        residue.id = number
    residues[0].chain.id, residues[1].name = "PROA", "GLYX"
    for atom in residues[2].atoms():
        atom.name = f"ATOM{atom.index}"
    topology.addBond(*(a for a in topology.atoms() if a.name in ("OE1", "CH3")))
    assert list(assert_round_trip(topology, positions).residues())[1].name == "GLYX"
    write_pdb(tmp_path / "out.pdb", topology, positions)
    assert mdtraj.load(tmp_path / "out.pdb").n_atoms == len(positions)


def test_pdb_atom_records_match_openmm_for_standard_peptide():
    topology, positions = build_peptide("GKC", [(-140, 150)] * 3, capped=True)
    app.PDBFile.writeFile(topology, 10 * positions, expected := io.StringIO(), keepIds=True)
    actual, expected = (
        [line for line in text.splitlines() if not line.startswith("CONECT")]
        for text in (format_pdb(topology, positions), expected.getvalue())
    )
    assert actual == expected
