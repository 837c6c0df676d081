"""Equivalent files give equal endpoints in every format, and different molecules are rejected."""

import gzip
import io
import random
import re
from functools import partial
from pathlib import Path

import mdtraj
import numpy as np
import openmmdoob as doob
import pytest
from cases import create_peptide, replicate_molecule, solvate_molecule
from hypothesis import given, settings
from hypothesis import strategies as st
from openmm import Vec3, app, unit
from openmmdoob.structures.peptide_builder import build_peptide, cyclic_peptide
from openmmdoob.structures.systems import build_system
from openmmdoob_arguments import main
from oracles import compute_reference_forces
from prmtop import write_prmtop

SEQUENCE = "VDFHKPS"
ANGLES = [[(-70, 140)] * 7, [(-70, 140), (-60, -40), (-65, -35, 180, 80), *[(-70, 140)] * 4]]
FORCE_FIELD = ["amber14-all.xml", "implicit/gbn2.xml"]
CELL = "CRYST1   19.000   21.000   23.000  90.00 105.00  90.00 P 1\n"
PLACEHOLDER_CELL = "CRYST1    1.000    1.000    1.000  90.00  90.00  90.00\n"
WATER_RECORD = "HETATM  999  O   HOH A 101      20.000  20.000  20.000  1.00  0.00           O\n"


def format_with_openmm(topology, positions):
    app.PDBFile.writeFile(
        topology, positions * unit.nanometer, stream := io.StringIO(), keepIds=True
    )
    return stream.getvalue()


@pytest.fixture(scope="module")
def pdb_texts():
    """The start and end structures, as OpenMM writes them."""
    return [format_with_openmm(*build_peptide(SEQUENCE, angles)) for angles in ANGLES]


@pytest.fixture(scope="module")
def read_endpoints(tmp_path_factory):
    """A function that writes two texts or byte strings to files, and calls `read_ends`."""
    directory = tmp_path_factory.mktemp("structures")

    def read_contents(*contents, suffixes=(".pdb", ".pdb")):
        paths = [directory / f"{name}{suffix}" for name, suffix in zip("ab", suffixes, strict=True)]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return doob.read_ends(*paths)

    return read_contents


def compute_energies(topology, *endpoints):
    """Energies identify structures independently of their atom order and atom names."""
    system = build_system(topology, FORCE_FIELD, "None")
    return compute_reference_forces(system, np.array(endpoints))[0]


@pytest.fixture(scope="module")
def reference_energies(pdb_texts):
    files = [app.PDBFile(io.StringIO(text)) for text in pdb_texts]
    return compute_energies(files[0].topology, *(np.array(file.positions._value) for file in files))


def get_atom_lines(text):
    return [line for line in text.splitlines(True) if line.startswith(("ATOM", "HETATM"))]


def is_hydrogen_line(line):
    return line[77] == "H"


def remove_atoms(text, pattern):
    return "".join(line for line in get_atom_lines(text) if not re.search(pattern, line.rstrip()))


def remove_hydrogens(text):
    return remove_atoms(text, " H$")


def swap_atom_names(text, residue, pairs):
    new_names = dict(pairs) | {second: first for first, second in pairs}

    def rename_atom(line):
        name = new_names.get(line[12:16].strip()) if residue in line else None
        return f"{line[:12]}{name:^4}{line[16:]}" if name else line

    return "".join(map(rename_atom, get_atom_lines(text)))


def rename_atoms(text, create_name, is_selected=is_hydrogen_line):
    """`create_name` takes the index and the line of an atom."""
    return "".join(
        f"{line[:12]}{create_name(i, line):4}{line[16:]}" if is_selected(line) else line
        for i, line in enumerate(get_atom_lines(text))
    )


def transform_positions(text, transform):
    """`transform` takes and returns an array (atoms, 3) in Å."""
    lines = get_atom_lines(text)
    positions = np.array([[float(line[i : i + 8]) for i in (30, 38, 46)] for line in lines])
    return "".join(
        f"{line[:30]}{x:8.3f}{y:8.3f}{z:8.3f}{line[54:]}"
        for line, (x, y, z) in zip(lines, transform(positions), strict=True)
    )


def wrap_into_cell(text):
    topology = app.PDBFile(io.StringIO(CELL + text)).topology
    box = 10 * np.array(topology.getPeriodicBoxVectors()._value)
    return CELL + transform_positions(text, lambda x: x - np.floor(x @ np.linalg.inv(box)) @ box)


def add_alternate_locations(text):
    """The original positions are the second location, with the higher occupancy."""
    lines = []
    for line in get_atom_lines(text):
        if "LYS" in line and line[13:15] in ("CE", "NZ"):
            displaced = transform_positions(line, lambda x: x + 0.9)
            lines.append(f"{displaced[:16]}A{displaced[17:54]}  0.30{displaced[60:]}")
            line = f"{line[:16]}B{line[17:54]}  0.70{line[60:]}"
        lines.append(line)
    return "".join(lines)


def add_second_model(text):
    first, second = "".join(get_atom_lines(text)), transform_positions(text, lambda x: 1.1 * x)
    return f"MODEL        1\n{first}ENDMDL\nMODEL        2\n{second}ENDMDL\n"


# Transformations of a PDB file that do not change its structure.
FILE_VARIANTS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte order mark": lambda text: "\ufeff" + "".join(get_atom_lines(text)),
    "cell": lambda text: CELL + text,
    "placeholder cell": lambda text: PLACEHOLDER_CELL + text,
    "wrapped into cell": wrap_into_cell,
    "no elements": lambda text: "".join(f"{line[:54]}\n" for line in get_atom_lines(text)),
    "hydrogens last": lambda text: "".join(sorted(get_atom_lines(text), key=is_hydrogen_line)),
    "hydrogens numbered": partial(rename_atoms, create_name=lambda i, _: f"H{i}"),
    "hydrogens unnamed": partial(rename_atoms, create_name=lambda *_: " H"),
    "swapped hydrogens": partial(swap_atom_names, residue="VAL", pairs=[("HG11", "HG12")]),
    "swapped methyls": partial(swap_atom_names, residue="VAL", pairs=[("CG1", "CG2")]),
    "swapped oxygens": partial(swap_atom_names, residue="ASP", pairs=[("OD1", "OD2")]),
    "flipped ring": partial(
        swap_atom_names,
        residue="PHE",
        pairs=[("CD1", "CD2"), ("CE1", "CE2"), ("HD1", "HD2"), ("HE1", "HE2")],
    ),
    "swapped ring carbons": partial(swap_atom_names, residue="PHE", pairs=[("CD1", "CD2")]),
    "charmm residue name": lambda text: text.replace("HIS", "HSE"),
    "alternate locations": add_alternate_locations,
    "two models": add_second_model,
    "two frames": lambda text: re.sub("MODEL.*\n", "", add_second_model(text)).replace(
        "ENDMDL", "END"
    ),
    "crystal water": lambda text: "".join(get_atom_lines(text)) + WATER_RECORD,
}


@pytest.mark.filterwarnings("ignore:.*(models|waters)")
@pytest.mark.parametrize("endpoint_index", [0, 1])
@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_file_variant_has_reference_energies(
    pdb_texts, read_endpoints, reference_energies, variant, endpoint_index
):
    texts = list(pdb_texts)
    texts[endpoint_index] = FILE_VARIANTS[variant](texts[endpoint_index])
    energies = compute_energies(*read_endpoints(*texts))
    # An improper torsion depends slightly on its atom order, and wrapping rounds the coordinates.
    np.testing.assert_allclose(energies, reference_energies, atol=1.5)


@settings(max_examples=8)
@given(seed=st.integers(0, 2**32))
def test_result_is_independent_of_atom_record_order(pdb_texts, read_endpoints, seed):
    lines = get_atom_lines(pdb_texts[1])
    random.Random(seed).shuffle(lines)
    np.testing.assert_array_equal(
        read_endpoints(pdb_texts[0], "".join(lines))[2], read_endpoints(*pdb_texts)[2]
    )


def test_permuted_atom_names_give_same_end_structure(pdb_texts, read_endpoints):
    def prepare_end_structure(text):
        topology, start, end = read_endpoints(pdb_texts[0], text)
        system = build_system(topology, FORCE_FIELD, "HBonds")
        return doob.Transition(system, topology, start, end).end

    text = pdb_texts[1]
    for name in (
        "swapped hydrogens",
        "swapped methyls",
        "swapped oxygens",
        "flipped ring",
        "hydrogens unnamed",
    ):
        text = FILE_VARIANTS[name](text)
    np.testing.assert_allclose(
        prepare_end_structure(text), prepare_end_structure(pdb_texts[1]), atol=2e-3
    )


def convert_to_mmcif(text):
    file = app.PDBFile(io.StringIO(text))
    app.PDBxFile.writeFile(file.topology, file.positions, stream := io.StringIO())
    return stream.getvalue()


def convert_to_mmcif_with_alternate_locations(text):
    lines = []
    for line in convert_to_mmcif(text).splitlines():
        fields = line.split()
        if fields[:1] == ["ATOM"] and fields[3] == "NZ":
            displaced = [*fields[:4], "A", *fields[5:10], "9", *fields[11:13], "0.2", *fields[14:]]
            lines.append(" ".join(displaced))
            line = " ".join([*fields[:4], "B", *fields[5:13], "0.8", *fields[14:]])
        lines.append(line)
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("suffix", "convert_text"),
    [
        (".cif", convert_to_mmcif),
        (".cif", convert_to_mmcif_with_alternate_locations),
        (".PDB.gz", lambda text: gzip.compress(text.encode())),
    ],
)
def test_mmcif_and_gzip_match_pdb(pdb_texts, read_endpoints, suffix, convert_text):
    endpoints = read_endpoints(pdb_texts[0], convert_text(pdb_texts[1]), suffixes=(".pdb", suffix))
    np.testing.assert_allclose(endpoints[2], read_endpoints(*pdb_texts)[2], atol=1e-6)


def test_gro_matches_pdb(pdb_texts, read_endpoints, tmp_path):
    topology, *endpoints = read_endpoints(*pdb_texts)
    frames = mdtraj.Trajectory(
        endpoints,
        mdtraj.Topology.from_openmm(topology),
        unitcell_lengths=[[6] * 3] * 2,
        unitcell_angles=[[90] * 3] * 2,
    )
    for i in (0, 1):
        frames[i].save_gro(str(tmp_path / f"{i}.gro"), precision=4)
    actual_topology, *gro_endpoints = doob.read_ends(tmp_path / "0.gro", tmp_path / "1.gro")
    np.testing.assert_allclose(gro_endpoints, endpoints, atol=1e-4)
    assert actual_topology.getNumBonds() == topology.getNumBonds()
    assert actual_topology.getPeriodicBoxVectors() is None


def test_trains_from_amber_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    system, topology, start, end = create_peptide()
    write_prmtop(Path("ala.prmtop"), system, topology)
    for name, x in (("a.rst7", start), ("b.ncrst", end)):
        mdtraj.Trajectory(x, mdtraj.Topology.from_openmm(topology)).save(name)
    command = ["train", "a.rst7", "b.ncrst", "--out", "model.pt", "--components", "1"]
    assert main(command) == 1
    assert "--topology" in capsys.readouterr().err
    assert main([*command, "--topology", "ala.prmtop"]) == 0
    assert "ala.prmtop + GBn2" in capsys.readouterr().out
    assert doob.sample(doob.load("model.pt"), 32, stride=1000).reached.mean() > 0.9


@pytest.mark.parametrize("incomplete_endpoints", [(0,), (1,), (0, 1)])
def test_adds_consistent_hydrogens_to_both_endpoints(
    pdb_texts, read_endpoints, incomplete_endpoints
):
    texts = [
        remove_hydrogens(text) if i in incomplete_endpoints else text
        for i, text in enumerate(pdb_texts)
    ]
    random_state = random.getstate()
    topology, *endpoints = read_endpoints(*texts)
    assert random.getstate() == random_state
    np.testing.assert_array_equal(read_endpoints(*texts)[1:], endpoints)
    assert topology.getNumAtoms() == len(get_atom_lines(pdb_texts[0]))
    if len(incomplete_endpoints) == 1:  # the complete file has HIE, and OpenMM's default is HID
        assert {"HE2"} <= {a.name for a in topology.atoms() if a.residue.name == "HIS"}
    bonds = np.array([(a.index, b.index) for a, b in topology.bonds()])
    assert np.linalg.norm(np.diff(np.array(endpoints)[:, bonds], axis=2), axis=-1).max() < 0.17
    assert np.isfinite(compute_energies(topology, *endpoints)).all()


@pytest.mark.parametrize(
    ("residue", "name", "added_hydrogen_count"),
    [("HIS", "HIP", 1), ("HIS", "HSP", 1), ("ASP", "ASH", 1), ("LYS", "LYN", -1)],
)
def test_residue_name_sets_protonation(
    pdb_texts, read_endpoints, residue, name, added_hydrogen_count
):
    default_texts = [remove_hydrogens(text) for text in pdb_texts]
    renamed_texts = [text.replace(residue, name) for text in default_texts]
    topology, *endpoints = read_endpoints(*renamed_texts)
    assert topology.getNumAtoms() == len(get_atom_lines(pdb_texts[0])) + added_hydrogen_count
    assert np.isfinite(compute_energies(topology, *endpoints)).all()
    with pytest.raises(doob.InputError, match="differ in protonation"):
        read_endpoints(pdb_texts[0], renamed_texts[1])


def test_residue_name_sets_protonation_with_only_polar_hydrogens(pdb_texts, read_endpoints):
    texts = [remove_atoms(text, r"H[ABGDE]\d? +LYS|HZ1 LYS") for text in pdb_texts]
    topology, *endpoints = read_endpoints(*(text.replace("LYS", "LYN") for text in texts))
    assert topology.getNumAtoms() == len(get_atom_lines(pdb_texts[0])) - 1
    assert np.isfinite(compute_energies(topology, *endpoints)).all()


def test_reimages_complex_split_by_periodic_boundary(read_endpoints):
    topology, x = build_peptide("AA", [(-120, 140)] * 2)

    def format_complex(separation):
        dimer = replicate_molecule(topology, [x, x + np.array([0, 0, separation])])
        return CELL.replace("105", " 90") + format_with_openmm(*dimer).replace("CONECT", "REMARK")

    adjacent_text, shifted_text = format_complex(0.55), format_complex(0.55 + 2.3)
    with pytest.warns(UserWarning, match="only across the periodic boundary"):
        _, start, end = read_endpoints(adjacent_text, shifted_text)
    np.testing.assert_allclose(end, start, atol=2e-4)


def test_detects_cyclic_bond_without_conect_records_or_hydrogens(read_endpoints):
    topology, x = cyclic_peptide("GAGGAG", [(-150, 170), (-60, 120), (80, 0)] * 2)
    actual_topology, *_ = read_endpoints(*[remove_hydrogens(format_with_openmm(topology, x))] * 2)
    assert (actual_topology.getNumAtoms(), actual_topology.getNumBonds()) == (len(x), len(x))
    build_system(actual_topology, FORCE_FIELD, "HBonds")


def test_matches_reordered_chains_and_renamed_ligand_atoms(read_endpoints):
    peptides = [build_peptide(s, [(-70, 140)] * len(s)) for s in ("GAS", "KD", "T")]
    files = []
    for order in ((0, 1, 2), (2, 1, 0)):
        modeller = app.Modeller(app.Topology(), [] * unit.nanometer)
        for i in order:
            modeller.add(
                peptides[i][0], [Vec3(*row) for row in peptides[i][1] + i] * unit.nanometer
            )
        app.PDBFile.writeFile(modeller.topology, modeller.positions, text := io.StringIO())
        files.append(text.getvalue())
    ligand_text = rename_atoms(files[1], lambda _, line: f" {line[77]}", lambda line: "THR" in line)
    _, start, end = read_endpoints(files[0], ligand_text.replace("THR", "LIG"))
    np.testing.assert_allclose(np.sort(end, axis=0), np.sort(start, axis=0))
    assert np.linalg.norm(end - start, axis=1).max() < 0.25  # only equivalent atoms are permuted


@pytest.mark.parametrize(
    ("modify_text", "message"),
    [
        (
            partial(remove_atoms, pattern="HZ3 LYS"),
            r"protonation: atom NZ of LYS 5 \(chain A\) carries 3 .* and 2",
        ),
        (partial(remove_atoms, pattern="(OG|HG) +SER"), r"in SER 7 \(chain A\), the end lacks OG"),
        (partial(remove_atoms, pattern="SER| H$"), r"only the start has SER 7"),
        (partial(remove_atoms, pattern="SER"), r"only the start has SER 7"),
        (
            lambda _: format_with_openmm(*build_peptide("VDYHKPS", ANGLES[1])),
            r"the start has PHE 3 \(chain A\) where the end has TYR 3",
        ),
    ],
)
def test_error_identifies_residue_that_differs(pdb_texts, read_endpoints, modify_text, message):
    with pytest.raises(doob.InputError, match=f"different molecules: .*{message}"):
        read_endpoints(pdb_texts[0], modify_text(pdb_texts[1]))


def test_keeps_start_solvent_with_solvated_or_unsolvated_end(read_endpoints):
    _, topology, start, end = create_peptide()
    _, solvated_start = solvate_molecule(topology, start)
    _, solvated_end = solvate_molecule(topology, end)
    start_text, solvated_end_text = (
        format_with_openmm(modeller.topology, np.array(modeller.positions._value))
        for modeller in (solvated_start, solvated_end)
    )
    for end_text in (format_with_openmm(topology, end), solvated_end_text):
        actual_topology, _, actual_end = read_endpoints(start_text, end_text)
        assert actual_topology.getNumAtoms() == solvated_start.topology.getNumAtoms()
        assert actual_topology.getPeriodicBoxVectors()
        np.testing.assert_allclose(actual_end, end, atol=1e-4)


def test_rejects_too_many_atoms_before_parsing(pdb_texts, read_endpoints):
    with pytest.raises(doob.InputError, match=r"b\.pdb: 250,001 atoms exceeds the limit"):
        read_endpoints(pdb_texts[0], "ATOM  \n" * 250_001)
