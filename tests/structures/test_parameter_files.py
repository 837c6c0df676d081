"""Systems built from CHARMM, Amber and GROMACS parameter files match OpenMM's."""

from itertools import combinations, product
from pathlib import Path

import networkx as nx
import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import create_peptide
from openmm import app
from openmmdoob.cli.molecules import read_molecular_input
from openmmdoob.structures.systems import WATER_FILE, build_system
from openmmdoob_arguments import create_parser, main
from oracles import compute_reference_forces
from prmtop import write_prmtop
from structure_files import write_pdb

pytestmark = pytest.mark.filterwarnings("ignore:Non-optimal GB")

# A united-atom butane and a water, with arbitrary parameters.
CHARMM_PARAMETERS = """* test
*
ATOMS
MASS 1 CX 12.011
MASS 2 OT 15.9994
MASS 3 HT 1.008
BONDS
CX CX 220.0 1.53
OT HT 450.0 0.9572
HT HT 0.0 1.5139
ANGLES
CX CX CX 60.0 112.0
HT OT HT 55.0 104.52
DIHEDRALS
CX CX CX CX 1.5 3 0.0
NONBONDED
CX 0.0 -0.1 2.0 0.0 -0.01 1.7
OT 0.0 -0.15 1.77
HT 0.0 -0.046 0.22
END
"""
BOX_LENGTH = 1.8


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_input(command):
    return read_molecular_input(
        create_parser().parse_args(["train", *command.split(), "--out", "m.pt"])
    )


def write_charmm_files(water_count=0, extended=True):
    """Writes gui/input.psf, gui/start.crd, gui/end.crd and the parameters. Returns the start."""
    atoms = [("BUT", "7A", "BUTA", f"C{i}", "CX", 0.1 * (-1) ** i, 12.011) for i in range(4)]
    graph, solvent = nx.path_graph(4), []
    grid = 0.3 * np.array(list(product(range(6), range(6), range(2, 5))))
    for number, center in enumerate(grid[:water_count], 1):
        graph.add_edges_from([(len(atoms), len(atoms) + 1), (len(atoms), len(atoms) + 2)])
        atoms += [("SOLV", str(number), "TIP3", "OH2", "OT", -0.834, 15.9994)]
        atoms += [("SOLV", str(number), "TIP3", name, "HT", 0.417, 1.008) for name in ("H1", "H2")]
        solvent += list(center + np.array([[0, 0, 0], [0.0957, 0, 0], [-0.024, 0.0927, 0]]))
    angles = [(a, b, c) for b in graph for a, c in combinations(graph[b], 2)]
    lines = ["PSF EXT XPLOR", "", "1 !NTITLE", "* test", "", f"{len(atoms)} !NATOM"]
    lines += [" ".join(map(str, [i, *atom, 0])) for i, atom in enumerate(atoms, 1)]
    sections = {"NBOND": list(graph.edges), "NTHETA": angles, "NPHI": [range(4)]}
    for name, rows in (sections | dict.fromkeys(["NIMPHI", "NDON", "NACC", "NNB"], ())).items():
        lines += ["", f"{len(rows)} !{name}", *(" ".join(str(i + 1) for i in r) for r in rows)]
        lines += [""] * (not rows)
    for directory in ("gui", "toppar"):
        Path(directory).mkdir()
    Path("gui/input.psf").write_text("\n".join([*lines, "", "1 0 !NGRP", "0 0 0", "", ""]))
    Path("toppar/test.prm").write_text(CHARMM_PARAMETERS)
    Path("gui/toppar.str").write_text("../toppar/test.prm\n")
    row_format = "{:10}{:10}  {:8}  {:8}{:20.10f}{:20.10f}{:20.10f}  {:8}  {:8}{:20.10f}\n"
    if not extended:
        row_format = "{:5}{:5} {:4} {:4}{:10.5f}{:10.5f}{:10.5f} {:4} {:4}{:10.5f}\n"
    for name, last_carbon in (("end", [0.21, 0.071, 0.123]), ("start", [0.21, -0.142, 0])):
        positions = np.array([[-0.057, 0.142, 0], [0, 0, 0], [0.153, 0, 0], last_carbon, *solvent])
        Path(f"gui/{name}.crd").write_text(
            f"* test\n*\n{len(atoms):5}{'  EXT' * extended}\n"
            + "".join(
                row_format.format(i + 1, (i - 1) // 3 * (i > 3) + 1, *a[2:4], *10 * x, *a[:2], 0)
                for i, (a, x) in enumerate(zip(atoms, positions, strict=True))
            )
        )
    return positions


CHARMM_ARGUMENTS = "gui/start.crd gui/end.crd --topology gui/input.psf"


def assert_same_energy(system, expected_system, positions, rtol=1e-7):
    actual = compute_reference_forces(system, [positions])[0]
    expected = compute_reference_forces(expected_system, [positions])[0]
    np.testing.assert_allclose(actual, expected, rtol=rtol)


@pytest.mark.parametrize("extended", [False, True])
def test_reads_crd_positions_and_identifiers(extended):
    positions = write_charmm_files(extended=extended)
    topology, start, _ = doob.read_ends("gui/start.crd", "gui/end.crd")
    np.testing.assert_allclose(start, positions, atol=1e-6)
    residue = next(topology.residues())
    identifiers = residue.chain.id, residue.name, residue.id, residue.insertionCode
    assert identifiers == ("BUT", "BUTA", "7", "A")


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("", app.GBn2),
        ("--parameters toppar --implicit-solvent none", None),
        ("--parameters toppar/test.prm --implicit-solvent hct", app.HCT),
    ],
)
def test_psf_energy_matches_openmm(options, model):
    positions = write_charmm_files()
    expected = app.CharmmPsfFile("gui/input.psf").createSystem(
        app.CharmmParameterSet("toppar/test.prm"), implicitSolvent=model, gbsaModel="ACE"
    )
    assert_same_energy(read_input(f"{CHARMM_ARGUMENTS} {options}").system, expected, positions)


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("sysinfo.dat", '{"dimensions": [18.0, 18.0, 18.0, 90.0, 90.0, 90.0]}', ""),
        ("step3_pbcsetup.str", "SET XTLTYPE = CUBIC\n SET A = 18\n SET B = 18\n SET C = 18\n", ""),
        ("box.dat", "BOXLX = 18\nBOXLY = 18\nBOXLZ = 18\n", "--box gui/box.dat"),
        ("empty.dat", "", "--box 1.8 1.8 1.8"),
    ],
)
def test_reads_box_of_solvated_psf_file(name, text, options):
    positions = write_charmm_files(water_count=108)
    Path("gui", name).write_text(text)
    psf = app.CharmmPsfFile("gui/input.psf")
    psf.setBox(*[BOX_LENGTH] * 3)
    expected = psf.createSystem(
        app.CharmmParameterSet("toppar/test.prm"),
        app.PME,
        nonbondedCutoff=0.86,
        switchDistance=0.66,
        flexibleConstraints=False,
    )
    result = read_input(f"{CHARMM_ARGUMENTS} {options}")
    assert_same_energy(result.system, expected, positions)
    assert (len(result.start), len(result.end)) == (len(positions), 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "108 waters, but no file gives a box"),
        ("--box 18 18 18", "in nm, not in Å"),
        ("--box 1.2 1.2 1.2", "overlap a periodic image"),
        ("--box 1.8 1.8", "3 positive lengths"),
        ("--box 1.8 1.8 1.8 --implicit-solvent OBC2", "in a periodic box"),
        ("--parameters gui/start.crd", "cannot be read as CHARMM parameters"),
    ],
)
def test_rejects_inconsistent_charmm_input(options, message):
    write_charmm_files(water_count=108)
    with pytest.raises(doob.InputError, match=message):
        read_input(f"{CHARMM_ARGUMENTS} {options}")


def test_trains_from_charmm_files():
    write_charmm_files()
    options = "--out model.pt --components 1 --duration 1 --device cpu"
    assert main(["train", *f"{CHARMM_ARGUMENTS} {options}".split()]) == 0
    assert doob.sample(doob.load("model.pt"), 16, stride=1000).reached.mean() > 0.8


def write_amber_files(radius_set, hydrogen_radius):
    system, topology, start, end = create_peptide()
    radii = [hydrogen_radius if a.element.symbol == "H" else 1.6 for a in topology.atoms()]
    write_prmtop(Path("ala.prmtop"), system, topology, radii, radius_set)
    write_pdb(Path("a.pdb"), topology, start)
    write_pdb(Path("b.pdb"), topology, end)
    return start


@pytest.mark.parametrize(
    ("radius_set", "options", "model"),
    [
        ("modified Bondi radii (mbondi)", "", app.HCT),
        ("amber6 modified Bondi radii (amber6)", "", app.HCT),
        ("H(N)-modified Bondi radii (mbondi2)", "", app.OBC2),
        ("ArgH and AspGluO modified Bondi2 radii (mbondi3)", "", app.GBn2),
        ("Bondi radii (bondi)", "", app.GBn),
        ("modified Bondi radii (mbondi)", "--implicit-solvent obc1", app.OBC1),
        ("PARSE radii (parse)", "--implicit-solvent none", None),
    ],
)
def test_selects_implicit_solvent_from_radius_set(radius_set, options, model):
    positions = write_amber_files(radius_set, 1.2)
    system = read_input(f"a.pdb b.pdb --topology ala.prmtop --constraints None {options}").system
    expected = app.AmberPrmtopFile("ala.prmtop").createSystem(implicitSolvent=model)
    assert_same_energy(system, expected, positions)


@pytest.mark.parametrize(
    ("radius_set", "options", "message"),
    [
        ("modified Bondi radii (mbondi)", "--implicit-solvent GBn2", "mbondi radii range from 0.8"),
        ("PARSE radii (parse)", "", "radius set 'parse'"),
        (None, "--forcefield amber14-all.xml implicit/hct.xml --implicit-solvent GBn", "hct.xml"),
    ],
)
def test_rejects_incompatible_implicit_solvent(radius_set, options, message):
    write_amber_files(radius_set, 0.8)
    with pytest.raises(doob.InputError, match=message):
        read_input(f"a.pdb b.pdb --topology ala.prmtop {options}")


def test_implicit_solvent_option_overrides_default():
    positions = write_amber_files(None, 1.2)
    system = read_input("a.pdb b.pdb --constraints None --implicit-solvent OBC2").system
    expected = create_peptide("amber14-all.xml", "implicit/obc2.xml").system
    assert_same_energy(system, expected, positions)


def test_adds_implicit_solvent_to_gromacs_topology():
    Path("pair.top").write_text(
        "[ defaults ]\n1 2 yes 0.5 0.8333\n[ atomtypes ]\nCX 6 12.01 0.0 A 0.34 0.4\n"
        "OX 8 16.00 0.0 A 0.3 0.8\n[ moleculetype ]\nMOL 3\n[ atoms ]\n1 CX 1 MOL C 1 0.4 12.01\n"
        "2 OX 1 MOL O 1 -0.9 16.00\n[ bonds ]\n1 2 1 0.14 250000\n[ system ]\ntest\n"
        "[ molecules ]\nMOL 1\n"
    )
    Path("a.gro").write_text(
        "test\n2\n    1MOL      C    1   0.000   0.000   0.000\n"
        "    1MOL      O    2   0.150   0.000   0.000\n0 0 0\n"
    )
    expected, born_force = app.GromacsTopFile("pair.top").createSystem(), openmm.GBSAOBCForce()
    born_force.addParticle(0.4, 0.17, 0.72)  # charge, mbondi2 radius and screening factor
    born_force.addParticle(-0.9, 0.15, 0.85)
    born_force.setSolventDielectric(78.5)
    expected.addForce(born_force)
    molecule = read_input("a.gro a.gro --topology pair.top --implicit-solvent OBC2")
    assert_same_energy(molecule.system, expected, molecule.start, rtol=1e-5)


def build_ion_system(residue_name, symbol):
    topology = app.Topology()
    residue = topology.addResidue(residue_name, topology.addChain())
    topology.addAtom(symbol.upper(), app.Element.getBySymbol(symbol), residue)
    return build_system(topology, [WATER_FILE], "None")


@pytest.mark.parametrize(
    ("name", "symbol", "expected"), [("FE", "Fe", 3), ("FE2", "Fe", 2), ("CU", "Cu", 2)]
)
def test_ion_charge_matches_residue_name(name, symbol, expected):
    system = build_ion_system(name, symbol)
    (force,) = (f for f in system.getForces() if isinstance(f, openmm.NonbondedForce))
    assert force.getParticleParameters(0)[0]._value == expected


@pytest.mark.parametrize(("name", "symbol"), [("CU1", "Cu"), ("3CO", "Co"), ("TL", "Tl")])
def test_rejects_oxidation_state_missing_from_force_field(name, symbol):
    with pytest.raises(doob.InputError, match=f"{name}.* by its name, but the force field gives"):
        build_ion_system(name, symbol)
