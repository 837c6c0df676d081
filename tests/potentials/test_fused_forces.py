"""The fused SIMD kernels, compared with OpenMM's Reference platform."""

import copy
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import openmm
import openmmdoob as doob
import pytest
import test_ewald
from cases import create_all_terms_case, create_peptide, load_villin, perturb_positions
from force_checks import assert_matches_reference
from hypothesis import given
from hypothesis import strategies as st
from openmm import app, unit
from openmmdoob.core.native import native
from openmmdoob.potentials import nonbonded
from openmmdoob.potentials.subsystems import create_subsystem
from oracles import assert_close, compute_reference_forces
from prmtop import write_prmtop

STANDARD_FORCE_NAMES = {
    "HarmonicBondForce",
    "HarmonicAngleForce",
    "PeriodicTorsionForce",
    "NonbondedForce",
}
IMPLICIT_SOLVENT_MODELS = ("hct", "obc1", "obc2", "gbn", "gbn2")
# In increasing order of SIMD width.
INSTRUCTION_SETS = ("baseline", "avx2", "avx512")


@pytest.fixture(scope="module")
def cmap_and_custom_system():
    system = create_all_terms_case().system
    forces = [f for f in system.getForces() if f.getName().startswith(("CM", "Custom"))]
    return create_subsystem(system, forces)


@pytest.fixture(scope="module")
def cmap_and_custom_forces(cmap_and_custom_system):
    return doob.BatchedForces(cmap_and_custom_system)


@pytest.mark.parametrize(
    "force_field_files",
    [
        "amber14-all.xml",
        "amber19-all.xml",
        "amber99sbildn.xml",
        "charmm36.xml",
        *(f"amber14-all.xml implicit/{name}.xml" for name in IMPLICIT_SOLVENT_MODELS),
        "amber99sbildn.xml amber99_obc.xml",
        "charmm36.xml implicit/gbn2.xml",
    ],
)
def test_force_fields_are_fused_and_match_reference(force_field_files):
    if "charmm" in force_field_files:  # it has no templates for the ACE and NME residues
        topology, start = load_villin()
        system = app.ForceField(*force_field_files.split()).createSystem(topology)
        x = perturb_positions(start, 5, 0.002)
    else:
        system, _, start, end = create_peptide(*force_field_files.split(), residue_count=3)
        x = np.concatenate([perturb_positions(start, 19), perturb_positions(end, 18)])
    batched = assert_matches_reference(system, x, single_precision_tolerance=2e-4)
    assert set(batched.fused) >= STANDARD_FORCE_NAMES and batched.pooled == []


@pytest.mark.parametrize("solvent_model", [None, app.HCT, app.OBC2, app.GBn2])
@pytest.mark.parametrize("salt_concentration", [0, 0.15])
def test_prmtop_systems_are_fused_and_match_reference(solvent_model, salt_concentration, tmp_path):
    case = create_peptide()
    write_prmtop(tmp_path / "peptide.prmtop", case.system, case.topology)
    with warnings.catch_warnings(action="ignore"):  # OpenMM warns about nonstandard Born radii
        system = app.AmberPrmtopFile(str(tmp_path / "peptide.prmtop")).createSystem(
            implicitSolvent=solvent_model, implicitSolventSaltConc=salt_concentration * unit.molar
        )
    batched = assert_matches_reference(system, perturb_positions(case.start, 9))
    assert "CustomNonbondedForce" in batched.fused and batched.pooled == []


@given(seed=st.integers(0, 2**32))
def test_cmap_and_custom_terms_match_reference_at_random_positions(
    cmap_and_custom_system, cmap_and_custom_forces, seed
):
    x = np.random.default_rng(seed).uniform(0, 4, (9, 22, 3))
    expected_results = compute_reference_forces(cmap_and_custom_system, x)
    for actual, expected in zip(cmap_and_custom_forces(x), expected_results, strict=True):
        assert_close(actual, expected, 1e-9)


@pytest.mark.parametrize("batch_size", [1, 2, 3, 5])
def test_small_batches_of_a_large_molecule_match_reference(batch_size):
    system, _, start, _ = create_peptide(residue_count=9)
    assert_matches_reference(system, perturb_positions(start, batch_size))


def create_restrained_pair():
    """Two atoms with a harmonic restraint whose rest length is zero."""
    system = openmm.System()
    for _ in range(2):
        system.addParticle(12)
    restraint = openmm.CustomBondForce("100*r^2")
    restraint.addBond(0, 1)
    system.addForce(restraint)
    return system


def test_custom_bond_has_exact_derivatives_at_zero_distance():
    batched = doob.BatchedForces(create_restrained_pair())
    positions = np.zeros((2, 3), np.float32)
    np.testing.assert_allclose(batched(positions)[1], 0)
    np.testing.assert_allclose(batched.hessian(positions)[0], [200, 0, 0, -200, 0, 0], 1e-5)


def test_obc_solvent_matches_reference_for_an_enclosed_atom():
    system = create_restrained_pair()
    solvent = openmm.GBSAOBCForce()
    for charge, radius in ((0.4, 0.1), (-0.4, 0.25)):
        solvent.addParticle(charge, radius, 0.9)
    system.addForce(solvent)
    assert_matches_reference(system, np.array([[[0, 0, 0], [0.1, 0, 0]]]))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-9)])
def test_obc_solvent_matches_reference_for_coincident_atoms(dtype, tolerance):
    system, force = openmm.System(), openmm.GBSAOBCForce()
    for charge in (0.4, -0.1, -0.3):
        system.addParticle(12)
        force.addParticle(charge, 0.17, 0.72)
    system.addForce(force)
    positions = np.array([[[0.1, 0.2, 0], [0.1, 0.2, 0], [0.3, 0.1, 0.1]]], dtype)
    batched = doob.BatchedForces(system)
    assert batched.fused
    expected_results = compute_reference_forces(system, positions)
    for actual, expected in zip(batched(positions), expected_results, strict=True):
        assert np.isfinite(expected).all()
        assert_close(actual, expected, tolerance)


def test_duplicate_forces_are_fused_except_for_coulomb_and_solvent():
    system, _, start, _ = create_all_terms_case()
    for force in system.getForces():
        system.addForce(copy.deepcopy(force))
    batched = assert_matches_reference(system, perturb_positions(start, 3))
    assert sorted(batched.pooled) == ["CustomGBForce", "NonbondedForce"]
    assert "in OpenMM Contexts on cpu: " in repr(batched)


def create_random_system(atom_count, rng):
    system = openmm.System()
    bonds, angles = openmm.HarmonicBondForce(), openmm.HarmonicAngleForce()
    torsions, pairs = openmm.PeriodicTorsionForce(), openmm.NonbondedForce()
    for _ in range(atom_count):
        system.addParticle(12)
        pairs.addParticle(rng.normal(0, 0.5), rng.uniform(0.1, 0.3), rng.choice([0, 0.5]))
        i, j, k, m = rng.permutation(atom_count)[:4].tolist()
        bonds.addBond(i, j, rng.uniform(0.1, 0.4), rng.uniform(0, 1e3))
        angles.addAngle(i, j, k, rng.uniform(0, np.pi), rng.uniform(0, 300))
        for periodicity in rng.integers(1, 7, 2).tolist():
            torsions.addTorsion(i, j, k, m, periodicity, rng.uniform(-4, 4), rng.normal(0, 20))
    for _ in range(atom_count):
        i, j = rng.permutation(atom_count)[:2].tolist()
        pairs.addException(i, j, rng.choice([0, 0.1]), 0.2, rng.choice([0, 0.3]), replace=True)
    for force in (bonds, angles, torsions, pairs):
        system.addForce(force)
    return system


@given(atom_count=st.integers(4, 12), batch_size=st.integers(1, 40), seed=st.integers(0, 2**32))
def test_random_systems_match_reference(atom_count, batch_size, seed):
    rng = np.random.default_rng(seed)
    system = create_random_system(atom_count, rng)
    lattice = 0.3 * np.indices((3, 2, 2)).reshape(3, -1).T[:atom_count]
    x = lattice + rng.uniform(-0.08, 0.08, (batch_size, atom_count, 3))
    batched = assert_matches_reference(system, x, single_precision_tolerance=5e-3)
    assert set(batched.fused) == STANDARD_FORCE_NAMES


def check_instruction_set(instruction_set):
    """Runs in a subprocess, because a process selects its instruction set only once."""
    assert native.get_instruction_set() == instruction_set
    system, _, start, _ = create_peptide(residue_count=9)
    assert_matches_reference(system, start[None])
    system, _, start, _ = create_all_terms_case()
    assert not assert_matches_reference(system, perturb_positions(start, 21)).pooled
    test_ewald.test_trajectory_energies_match_openmm("dodecahedron")


@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
def test_every_instruction_set_matches_reference(instruction_set):
    widest_supported = native.get_instruction_set()
    if INSTRUCTION_SETS.index(instruction_set) > INSTRUCTION_SETS.index(widest_supported):
        pytest.skip(f"this processor does not support {instruction_set}")
    test_directory = Path(__file__).parent
    script = (
        f"import sys; sys.path.append({str(test_directory)!r})\n"
        "from test_fused_forces import check_instruction_set\n"
        f"check_instruction_set({instruction_set!r})"
    )
    environment = os.environ | {"OPENMM_DOOB_SIMD": instruction_set}
    subprocess.run(
        [sys.executable, "-c", script], env=environment, cwd=test_directory.parent, check=True
    )


def test_inaccurate_fused_kernel_falls_back_to_openmm(monkeypatch):
    monkeypatch.setattr(nonbonded, "COULOMB_CONSTANT", 1.000001 * nonbonded.COULOMB_CONSTANT)
    system, _, start, _ = create_peptide()
    with pytest.warns(UserWarning, match="NonbondedForce disagrees"):
        batched = assert_matches_reference(system, perturb_positions(start, 3))
    assert batched.pooled == ["NonbondedForce"]
