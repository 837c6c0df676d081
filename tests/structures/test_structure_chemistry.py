"""Reading preserves the protonation, bonds and identifiers that a file states or implies."""

import time
from itertools import product

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from openmm import app
from openmmdoob.structures.mmcif_reader import parse_mmcif
from structure_files import (
    AtomRow,
    build_rows,
    count_hydrogens,
    extend_bond,
    find_row,
    format_atoms,
    format_conect,
    format_link,
    format_mmcif,
    get_neighbors,
    read_endpoint_texts,
    rename_residue,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*(are removed|models)")
SCHEMES = [("label",), ("auth",), ("label", "auth")]


@pytest.fixture(scope="module")
def compute_charge():
    """The net charge in Amber's force field, which also checks each residue against a template."""
    force_field = app.ForceField("amber14/protein.ff14SB.xml", "amber14/tip3p.xml")

    def compute_net_charge(topology):
        forces = force_field.createSystem(topology).getForces()
        force = next(force for force in forces if isinstance(force, openmm.NonbondedForce))
        charges = (force.getParticleParameters(i)[0] for i in range(topology.getNumAtoms()))
        return round(sum(charge._value for charge in charges))

    return compute_net_charge


@pytest.mark.parametrize("schemes", SCHEMES)
@pytest.mark.parametrize(("name", "counts"), [("HIP", [1, 1]), ("HSE", [0, 1]), ("HID", [1, 0])])
def test_preserves_mmcif_names_and_identifiers_in_each_scheme(tmp_path, schemes, name, counts):
    rows = [r._replace(chain="Q", number=r.number + 40) for r in build_rows("H")]
    text = format_mmcif(rename_residue(rows, "HIS", name), schemes)
    topology = read_endpoint_texts(tmp_path, text, suffix=".cif")[0]
    assert [count_hydrogens(topology, "HIS", atom) for atom in ("ND1", "NE2")] == counts
    assert [r.chain.id + r.id for r in topology.residues()] == ["Q41", "Q42", "Q43"]


@pytest.mark.parametrize(
    ("residue_code", "standard_name", "variant_name", "charge"),
    [
        ("H", "HIS", "HISH", 1),
        ("E", "GLU", "GLUP", 0),
        ("K", "LYS", "LSN", 0),
        ("C", "CYS", "CYM", -1),
    ],
)
def test_charmm_and_gromacs_residue_names_set_charge(
    tmp_path, compute_charge, residue_code, standard_name, variant_name, charge
):
    text = format_atoms(rename_residue(build_rows(residue_code), standard_name, variant_name))
    assert compute_charge(read_endpoint_texts(tmp_path, text)[0]) == charge


def test_formal_charge_sets_protonation(tmp_path, compute_charge):
    rows = [r._replace(charge="1-") if r.name == "SG" else r for r in build_rows("C")]
    assert compute_charge(read_endpoint_texts(tmp_path, format_atoms(rows))[0]) == -1


def test_rejects_endpoints_with_conflicting_polar_hydrogens(tmp_path):
    complete_rows = build_rows("H", hydrogens=True)
    polar = build_rows("H")
    polar.insert(5, AtomRow("HD1", "HIS", 2, "H", extend_bond(polar, "HIS", "ND1", 0.1)))
    with pytest.raises(doob.InputError, match="differ in protonation"):
        read_endpoint_texts(tmp_path, format_atoms(polar), format_atoms(complete_rows))


def test_rejects_residue_name_that_contradicts_hydrogens(tmp_path):
    rows = rename_residue(build_rows("H", hydrogens=True), "HIS", "HID")
    with pytest.raises(doob.InputError, match=r"NE2 of HIS 2 .* the residue name HID"):
        read_endpoint_texts(tmp_path, format_atoms(rows))


def build_zinc_site(residue_code, residue, donor, distance):
    rows = build_rows(residue_code)
    zinc = AtomRow("ZN", "ZN", 9, "ZN", extend_bond(rows, residue, donor, distance), "B")
    return [*rows, zinc], (find_row(rows, residue, donor), zinc)


@pytest.mark.parametrize("record", ["CONECT", "LINK", "struct_conn", None])
@pytest.mark.parametrize(
    ("residue_code", "residue", "donor", "hydrogen_count", "charge"),
    [
        ("C", "CYS", "SG", 0, 1),
        ("H", "HIS", "ND1", 0, 2),
        ("H", "HIS", "NE2", 0, 2),
        ("K", "LYS", "NZ", 2, 2),
    ],
)
def test_metal_donor_keeps_lone_pair(
    tmp_path, compute_charge, record, residue_code, residue, donor, hydrogen_count, charge
):
    # With a record, the zinc is too distant for the distance to imply the bond.
    rows, pair = build_zinc_site(residue_code, residue, donor, 0.33 if record else 0.21)
    text = {
        "CONECT": format_atoms(rows) + format_conect(rows, *pair),
        "LINK": format_link(*pair) + format_atoms(rows),
        "struct_conn": format_mmcif(rows, connections=[("metalc", *pair)]),
        None: format_atoms(rows),
    }[record]
    topology = read_endpoint_texts(
        tmp_path, text, suffix=".cif" if record == "struct_conn" else ".pdb"
    )[0]
    assert count_hydrogens(topology, residue, donor) == hydrogen_count
    assert compute_charge(topology) == charge


def test_ignores_link_to_symmetry_mate(tmp_path):
    rows, pair = build_zinc_site("C", "CYS", "SG", 1.0)
    text = format_link(*pair, "2555") + format_atoms(rows) + format_conect(rows, *pair)
    assert count_hydrogens(read_endpoint_texts(tmp_path, text)[0], "CYS", "SG") == 1


def test_rejects_residue_name_that_contradicts_metal_bond(tmp_path):
    rows, pair = build_zinc_site("H", "HIS", "ND1", 0.21)
    text = format_atoms(rename_residue(rows, "HIS", "HID")) + format_conect(rows, *pair)
    with pytest.raises(doob.InputError, match=r"ND1 of HIS 2 .* ZN 9 .* the name HID"):
        read_endpoint_texts(tmp_path, text)


def build_cysteine_pair(distance):
    """Two capped cysteines, related by a twofold axis, with this distance between their sulfurs."""
    rows = build_rows("C")
    center = extend_bond(rows, "CYS", "SG", distance / 2)
    axis = np.cross(center - find_row(rows, "CYS", "SG").position, [0, 0, 1])
    rotation = 2 * np.outer(axis, axis) / (axis @ axis) - np.eye(3)
    rows += [
        r._replace(chain="B", position=center + rotation @ (r.position - center)) for r in rows
    ]
    return rows, [find_row(rows, "CYS", "SG", chain) for chain in "AB"]


def get_sulfur_partners(topology):
    return sorted(atom.name for atom in get_neighbors(topology, "CYS", "SG"))


@pytest.mark.parametrize(
    ("schemes", "connection_schemes"),
    [*product(SCHEMES[2:], SCHEMES), *product(SCHEMES[:2], repeat=2)],
)
def test_mmcif_disulfide_record_overrides_distance(tmp_path, schemes, connection_schemes):
    rows, pair = build_cysteine_pair(0.5)
    text = format_mmcif(rows, schemes, [("disulf", *pair)], connection_schemes)
    assert get_sulfur_partners(read_endpoint_texts(tmp_path, text, suffix=".cif")[0]) == [
        "CB",
        "SG",
    ]


def test_pdb_records_and_residue_names_override_distance(tmp_path):
    distant_rows, pair = build_cysteine_pair(0.5)
    bonded_rows, _ = build_cysteine_pair(0.205)
    for text, partners in [
        (format_atoms(distant_rows), ["CB", "HG"]),
        ("SSBOND   1 CYS A    2    CYS B    2\n" + format_atoms(distant_rows), ["CB", "SG"]),
        (format_atoms(distant_rows) + format_conect(distant_rows, *pair), ["CB", "SG"]),
        (format_atoms(rename_residue(distant_rows, "CYS", "CYX")), ["CB", "SG"]),
        (format_atoms(bonded_rows), ["CB", "SG"]),
        (format_atoms(rename_residue(bonded_rows, "CYS", "CYM")), ["CB"]),
    ]:
        assert get_sulfur_partners(read_endpoint_texts(tmp_path, text)[0]) == partners


def test_rejects_record_that_exceeds_valence(tmp_path):
    rows = build_rows("A", hydrogens=True)
    conect = format_conect(rows, find_row(rows, "ACE", "O"), find_row(rows, "ALA", "CB"))
    with pytest.raises(doob.InputError, match=r"CB of ALA 2 .* 5 bonds"):
        read_endpoint_texts(tmp_path, format_atoms(rows) + conect)


def test_ligand_bond_records_disable_distance_based_bonds(tmp_path):
    corners = 0.15 * np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1.1, 0]])
    rows = [AtomRow(f"C{i}", "LIG", 1, "C", position) for i, position in enumerate(corners)]
    conect = "".join(format_conect(rows, rows[i], rows[i + 1]) for i in range(3))
    definition = "loop_\n_chem_comp_bond.comp_id\n_chem_comp_bond.atom_id_1\n"
    definition += "_chem_comp_bond.atom_id_2\nLIG C0 C1\nLIG C1 C2\nLIG C2 C3\n"
    assert read_endpoint_texts(tmp_path, format_atoms(rows))[0].getNumBonds() == 4
    assert read_endpoint_texts(tmp_path, format_atoms(rows) + conect)[0].getNumBonds() == 3
    mmcif_text = format_mmcif(rows) + definition
    assert read_endpoint_texts(tmp_path, mmcif_text, suffix=".cif")[0].getNumBonds() == 3


def test_isopeptide_lysine_has_one_amide_hydrogen(tmp_path):
    rows = build_rows("KE")
    rows = [row for row in rows if row.name != "OE2"]
    link = format_link(find_row(rows, "LYS", "NZ"), find_row(rows, "GLU", "CD"))
    assert (
        count_hydrogens(read_endpoint_texts(tmp_path, link + format_atoms(rows))[0], "LYS", "NZ")
        == 1
    )


def build_droplet(rows, seed):
    """Adds waters and NaCl on a grid, and one sodium in contact with the solute."""
    grid = 0.31 * (np.array(list(product(range(6), repeat=3))) + 4)
    np.random.default_rng(seed).shuffle(grid)
    species = [("SOD", "SOD", ""), ("CLA", "CLA", "")] * 3 + [("OH2", "TIP3", "")] * 80
    solvent = [
        AtomRow(name, residue, number, symbol, position, "W")
        for number, ((name, residue, symbol), position) in enumerate(
            zip(species, grid, strict=False)
        )
    ]
    return [
        *rows,
        *solvent,
        AtomRow("NA", "NA", 99, "NA", extend_bond(rows, "ACE", "O", 0.23), "W"),
    ]


@pytest.mark.parametrize("solvated_endpoints", [(0,), (1,), (0, 1)])
def test_desolvation_removes_bulk_ions_and_keeps_bound_ion(tmp_path, solvated_endpoints):
    rows = build_zinc_site("H", "HIS", "NE2", 0.21)[0]
    texts = [
        format_atoms(build_droplet(rows, i) if i in solvated_endpoints else rows) for i in (0, 1)
    ]
    with pytest.warns(UserWarning, match=r"waters \(80\), SOD \(3\), CLA \(3\), NA \(1\)"):
        topology, start, end = read_endpoint_texts(tmp_path, *texts)
    assert [residue.name for residue in topology.residues()] == ["ACE", "HIS", "NME", "ZN"]
    np.testing.assert_allclose(start[-1], end[-1])


def test_keeps_dissociated_ion_in_end_structure(tmp_path):
    texts = [
        format_atoms(build_droplet(build_zinc_site("H", "HIS", "NE2", distance)[0], 0))
        for distance in (0.21, 0.9)
    ]
    _, start, end = read_endpoint_texts(tmp_path, *texts)
    assert np.linalg.norm(end[-1] - start[-1]) == pytest.approx(0.69, abs=1e-3)


@pytest.mark.parametrize("record", ["MODEL", "MODEL 1", "MODEL         1", "MODEL     0"])
@pytest.mark.parametrize("terminator", ["ENDMDL\n", ""])
def test_accepts_model_records_without_serial_number(tmp_path, record, terminator):
    models = [build_rows("G", hydrogens=True, angles=angles) for angles in ((-140, 150), (60, 60))]
    text = "".join(f"{record}\n{format_atoms(rows)}{terminator}" for rows in models)
    expected = [row.position for row in models[0]]
    np.testing.assert_allclose(read_endpoint_texts(tmp_path, text)[1], expected, atol=1e-4)


@pytest.mark.parametrize("value", ["?", ".", "0"])
def test_accepts_null_mmcif_cell(tmp_path, value):
    tags = ["length_a", "length_b", "length_c", "angle_alpha", "angle_beta", "angle_gamma"]
    rows = build_rows("G", hydrogens=True)
    text = format_mmcif(rows) + "".join(f"_cell.{tag} {value}\n" for tag in tags)
    positions = read_endpoint_texts(tmp_path, text, suffix=".cif")[1]
    np.testing.assert_allclose(positions, [row.position for row in rows], atol=1e-4)


@pytest.mark.parametrize("hydrogens", [False, True])
@pytest.mark.parametrize("incomplete_endpoints", [(0,), (1,), (0, 1)])
def test_adds_missing_terminal_oxygen(tmp_path, compute_charge, incomplete_endpoints, hydrogens):
    rows = build_rows("AG", capped=False, hydrogens=hydrogens)
    incomplete_rows = [row for row in rows if row.name != "OXT"]
    texts = [format_atoms(incomplete_rows if i in incomplete_endpoints else rows) for i in (0, 1)]
    topology, *endpoints = read_endpoint_texts(tmp_path, *texts)
    assert compute_charge(topology) == 0
    index = next(atom.index for atom in topology.atoms() if atom.name == "OXT")
    for positions in endpoints:
        assert np.linalg.norm(positions[index] - find_row(rows, "GLY", "OXT").position) < 0.015


def test_rejects_chain_break(tmp_path):
    rows = [row for row in build_rows("AGSGA", capped=False) if row.number != 3]
    with pytest.raises(doob.InputError, match=r"broken between GLY 2 \(chain A\) and GLY 4"):
        read_endpoint_texts(tmp_path, format_atoms(rows))


@pytest.mark.parametrize("name", ["NH2", "NHE"])
def test_adds_two_hydrogens_to_amide_cap(tmp_path, compute_charge, name):
    rows = [row for row in build_rows("AA") if (row.residue, row.symbol) != ("NME", "C")]
    topology = read_endpoint_texts(tmp_path, format_atoms(rename_residue(rows, "NME", name)))[0]
    assert count_hydrogens(topology, "NH2", "N") == 2
    assert compute_charge(topology) == 0


@pytest.mark.parametrize("name", ["CYS", "CYX"])
@pytest.mark.parametrize(("distance", "partners"), [(0.205, ["CB", "SG"]), (0.29, ["CB"])])
def test_nearby_metal_excludes_only_stretched_disulfide(tmp_path, name, distance, partners):
    rows, (first, second) = build_cysteine_pair(distance)
    axis = np.cross(second.position - first.position, [0, 0, 1])
    center = (first.position + second.position) / 2
    zinc = AtomRow("ZN", "ZN", 9, "Zn", center + 0.23 * axis / np.linalg.norm(axis), "C")
    text = format_atoms([*rename_residue(rows, "CYS", name), zinc])
    assert get_sulfur_partners(read_endpoint_texts(tmp_path, text)[0]) == partners


@pytest.mark.parametrize("name", ["UNK", "NMA"])
def test_preserves_hydrogen_count_of_ligand_with_standard_name(tmp_path, name):
    angles = np.arange(6) * np.pi / 3
    ring = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(6)])
    pyridine = [AtomRow("N", name, 1, "N", 0.139 * ring[0])]
    pyridine += [AtomRow(f"C{i}", name, 1, "C", 0.139 * ring[i]) for i in range(1, 6)]
    pyridine += [AtomRow(f"H{i}", name, 1, "H", 0.247 * ring[i]) for i in range(1, 6)]
    assert read_endpoint_texts(tmp_path, format_atoms(pyridine))[0].getNumAtoms() == 11


def test_rejects_hydrogens_in_separate_residue(tmp_path):
    rows = build_rows("H", hydrogens=True)
    hydrogens = [row._replace(residue="UNL", number=9) for row in rows if row.symbol == "H"]
    with pytest.raises(doob.InputError, match=r"UNL 9 .* not bonded to a heavy atom"):
        read_endpoint_texts(tmp_path, format_atoms(build_rows("H") + hydrogens))


def format_relabeled_peptide(hydrogens):
    """One peptide, whose second half has another chain identifier."""
    rows = build_rows("AG", hydrogens=hydrogens)
    return format_atoms([row._replace(chain="B") if row.number > 2 else row for row in rows])


def test_hydrogens_imply_peptide_bond_between_chains(tmp_path):
    topology = read_endpoint_texts(tmp_path, format_relabeled_peptide(hydrogens=True))[0]
    assert sorted(atom.name for atom in get_neighbors(topology, "ALA", "C")) == ["CA", "N", "O"]
    assert [residue.chain.id for residue in topology.residues()] == list("AABB")


def test_rejects_terminal_oxygen_that_overlaps_next_chain(tmp_path):
    with pytest.raises(doob.InputError, match=r"start.pdb: .* OXT would overlap atom N of GLY 3"):
        read_endpoint_texts(tmp_path, format_relabeled_peptide(hydrogens=False))


def test_parses_5000_mmcif_connections_within_time_limit():
    rows = [
        AtomRow(name, "LIG", number, "C", np.zeros(3))
        for number in range(5000)
        for name in ("C1", "C2", "C3", "C4")
    ]
    links = [("covale", *rows[i : i + 2]) for i in range(0, len(rows), 4)]
    text, start_time = format_mmcif(rows, connections=links), time.process_time()
    partners = [connection[:2] for connection in parse_mmcif(text).connections]
    assert time.process_time() - start_time < 15
    assert partners == [([i], [i + 1]) for i in range(0, len(rows), 4)]


def test_partial_conect_records_preserve_proline_ring(tmp_path):
    rows = build_rows("P")
    bonds = [("N", "CA"), ("CA", "C"), ("C", "O"), ("CA", "CB"), ("CB", "CG"), ("CG", "CD")]
    records = [format_conect(rows, *(find_row(rows, "PRO", name) for name in b)) for b in bonds]
    topology = read_endpoint_texts(tmp_path, format_atoms(rows) + "".join(records))[0]
    assert sorted(atom.name for atom in get_neighbors(topology, "PRO", "N")) == ["C", "CA", "CD"]


@pytest.mark.parametrize("suffix", [".gro", ".crd"])
def test_rejects_empty_file(tmp_path, suffix):
    with pytest.raises(doob.InputError, match=f"start{suffix} is empty"):
        read_endpoint_texts(tmp_path, "", suffix=suffix)
