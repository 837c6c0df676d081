"""Rings, several chains and large molecules, and the checks on their stereochemistry."""

from dataclasses import replace
from itertools import pairwise

import mdtraj
import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import load_villin, replace_problem_fields, replicate_molecule, scale_gains
from hypothesis import given, settings
from hypothesis import strategies as st
from openmm import app
from openmmdoob.chemistry.stereochemistry import Stereochemistry
from openmmdoob.potentials.flexible import create_flexible_forces
from openmmdoob.structures.peptide_builder import build_peptide, cyclic_peptide
from openmmdoob.structures.systems import build_system
from openmmdoob.training import presets
from openmmdoob.training.initial_paths.elastic_band import ElasticBand
from oracles import create_reference_context
from scipy.spatial.transform import Rotation
from training_options import override_training_options

STRAND, HELIX = (-70, 150), (-60, -45)


def create_transition(start, end, *force_field_files, **options):
    """`start` and `end` are pairs of a topology and positions."""
    topology = start[0]
    system = build_system(topology, ["amber14-all.xml", *force_field_files], "HBonds")
    return doob.Transition(system, topology, start[1], end[1], **options)


def create_trajectory(topology, x):
    return mdtraj.Trajectory(np.array(x, np.float32), mdtraj.Topology.from_openmm(topology))


def has_cis_peptide_bond(topology, x):
    return (np.cos(mdtraj.compute_omega(create_trajectory(topology, x))[1]) > 0).any()


def compute_chiralities(topology, x):
    """Maps each (residue name, atom name) of a stereocenter to the sign of its improper torsion."""
    atoms, stereochemistry = list(topology.atoms()), Stereochemistry.from_topology(topology, [], x)
    quartets = [sorted(row[1:], key=lambda i: atoms[i].name) for row in stereochemistry.centers]
    angles = mdtraj.compute_dihedrals(create_trajectory(topology, x), quartets)[0]
    central_atoms = (atoms[row[0]] for row in stereochemistry.centers)
    return {
        (atom.residue.name, atom.name): angle > 0
        for atom, angle in zip(central_atoms, angles, strict=True)
    }


@pytest.fixture
def short_gain_tuning(monkeypatch):
    override_training_options(monkeypatch, max_round_count=2)


def test_built_residues_match_chirality_of_villin():
    topology, x = build_peptide("ACDEFGHIKLMNPQRSTVWY", [STRAND] * 20, capped=True)
    build_system(topology, ["amber14-all.xml"], "None")
    actual, expected = compute_chiralities(topology, x), compute_chiralities(*load_villin())
    keys = [key for key in expected if (key[1] == "CA" and key[0] != "GLY") or key == ("THR", "CB")]
    assert len(keys) > 15 and all(actual[key] == expected[key] for key in keys)


@settings(max_examples=10)
@given(angles=st.lists(st.integers(-179, 179), min_size=4, max_size=4))
def test_built_residue_has_requested_torsions(angles):
    trajectory = create_trajectory(*build_peptide("M", [angles], capped=True))
    functions = mdtraj.compute_phi, mdtraj.compute_psi, mdtraj.compute_chi1, mdtraj.compute_chi2
    actual = [np.degrees(compute_torsion(trajectory)[1][0, 0]) for compute_torsion in functions]
    np.testing.assert_allclose(actual, angles, atol=0.1)


@pytest.mark.usefixtures("short_gain_tuning")
def test_proline_isomerization_warns_and_reaches_cis():
    trans, cis = (build_peptide("P", [STRAND], True, cis_bonds) for cis_bonds in ((), [0]))
    with pytest.warns(UserWarning, match="ACE 1 to PRO 2 .* trans in the start and cis in the end"):
        transition = create_transition(trans, cis)
    assert "ISOMERS" in str(transition)
    paths = doob.sample(doob.train(transition, components=1), 200, stride=1000)
    final_frames = create_trajectory(transition.topology, paths.positions[:, -1])
    omega = mdtraj.compute_dihedrals(final_frames, transition.endpoints.stereochemistry.amides[:1])
    assert paths.reached.mean() > 0.95 and (np.cos(omega[paths.reached]) > 0).all()


@pytest.mark.usefixtures("short_gain_tuning")
def test_cyclic_peptide_changes_turn_type_without_cis_bonds():
    start, end = (
        cyclic_peptide("GAGGAG", [(-150, 170), *turn] * 2)
        for turn in ([(-60, 120), (80, 0)], [(-60, -30), (-90, 0)])
    )
    transition = create_transition(start, end, "implicit/obc2.xml")
    paths = doob.sample(doob.train(transition), 200, stride=10)
    assert paths.reached.mean() > 0.95
    assert not has_cis_peptide_bond(transition.topology, paths.positions[:20].reshape(-1, 48, 3))


def test_large_molecule_folds_from_strand_to_helix(monkeypatch):
    start, end = (build_peptide("AVAAKA", [angles] * 6, True) for angles in (STRAND, HELIX))
    transition = create_transition(start, end, "implicit/obc2.xml", duration=3)
    assert presets.select_molecular_options(transition) is presets.LARGE_MOLECULE
    override_training_options(monkeypatch, max_candidate_count=3, max_step_count=6)
    model = doob.train(transition)
    assert model.action < model.first_action
    paths = doob.sample(model, 64, stride=15)
    final_frames = create_trajectory(transition.topology, paths.positions[:, -1])
    reference = create_trajectory(transition.topology, transition.end)
    rmsds = mdtraj.rmsd(final_frames, reference, 0, reference.topology.select("backbone"))
    assert (rmsds < 0.1).mean() > 0.95 and paths.reached.mean() > 0.95
    assert not has_cis_peptide_bond(transition.topology, final_frames.xyz)
    window_temperatures = paths.temperatures[:, 1:].reshape(64, 10, 10).mean(axis=(0, 2))
    np.testing.assert_allclose(window_temperatures, 300, rtol=0.2)
    assert doob.sample(model, 4, "gaussian", stride=1500).reached.all()


def count_chain_crossings(topology, x):
    """The pairs of points within 1 Å on the heavy-atom bonds of two chains, along the path `x`."""
    frames = np.concatenate([np.linspace(a, b, 4) for a, b in pairwise(x)])

    def sample_bond_points(chain):
        bonds = [
            (a.index, b.index)
            for a, b in topology.bonds()
            if a.residue.chain is chain and app.element.hydrogen not in (a.element, b.element)
        ]
        first_atoms, second_atoms = np.transpose(bonds)
        points = np.linspace(frames[:, first_atoms], frames[:, second_atoms], 3, axis=1)
        return points.reshape(len(frames), -1, 3)

    first, second = map(sample_bond_points, topology.chains())
    return int((np.linalg.norm(first[:, :, None] - second[:, None], axis=-1) < 0.1).sum())


@pytest.mark.usefixtures("short_gain_tuning")
def test_steered_md_avoids_crossing_of_two_chains():
    chain_topology, x = build_peptide("GG", [(-180, 180)] * 2, True)
    x = x - x.mean(axis=0)
    x = x @ np.linalg.svd(x)[2].T
    perpendicular = Rotation.from_euler("z", 90, degrees=True).apply(x)
    (topology, start), (_, end) = (
        replicate_molecule(chain_topology, [x, perpendicular + np.array([0, 0, z])])
        for z in (0.4, -0.4)
    )
    # The restraint fixes the frame, so that an overall rotation cannot connect the endpoints.
    system = build_system(topology, ["amber14-all.xml"], "HBonds")
    system.addForce(restraint := openmm.CustomExternalForce("500*(y^2 + z^2)"))
    for atom in chain_topology.atoms():
        if atom.name == "CA":
            restraint.addParticle(atom.index)
    problem = doob.Transition(system, topology, start, end, end_state=doob.RMSDBall(0.15))
    band = ElasticBand(problem, create_flexible_forces(system, problem.dynamics.forces))
    line = np.linspace(problem.start, problem.end, 34)
    assert count_chain_crossings(problem.topology, line) and not band.is_valid_path(line)
    model = doob.train(problem, components=1)
    assert not count_chain_crossings(problem.topology, model.mean_paths()[0, ::10])
    assert doob.sample(model, 32, stride=1000).reached.mean() > 0.9


def create_d_isomer(x):
    """Reflects the substituents of alanine dipeptide's CA in the plane of N, CA and C."""
    normal = np.cross(x[6] - x[8], x[14] - x[8])
    x, normal = x.copy(), normal / np.linalg.norm(normal)
    x[9:14] -= 2 * np.outer((x[9:14] - x[8]) @ normal, normal)
    return x


def create_cis_isomer(x):
    """Rotates alanine dipeptide's last peptide bond by 180°."""
    x, axis = x.copy(), x[16] - x[14]
    rotation = Rotation.from_rotvec(np.pi * axis / np.linalg.norm(axis))
    x[17:] = x[16] + rotation.apply(x[17:] - x[16])
    return x


@pytest.mark.parametrize(
    ("create_isomer", "fault"),
    [
        (create_d_isomer, "the stereocentre at atom CA of ALA 2 (chain A)"),
        (create_cis_isomer, "the peptide bond from ALA 2 to NME 3 (chain A)"),
    ],
)
def test_path_with_stereochemical_fault_does_not_reach_end_state(model, create_isomer, fault):
    problem = model.transition
    isomer_model = replace_problem_fields(
        scale_gains(model, 0),
        endpoints=replace(
            problem.endpoints, start_state=doob.RMSDBall(0.001), end_state=doob.RMSDBall(1)
        ),
        initial_configurations=create_isomer(problem.start)[None].astype(np.float32),
    )
    paths = doob.sample(isomer_model, 8, stride=1000)
    assert isomer_model.transition.endpoints.is_in_end_state(paths.positions[:, -1]).all()
    assert paths.faulty.all() and not paths.reached.any()
    assert paths.faults(0) == [fault] and "faulty        8" in str(paths)
    integrator = doob.DoobIntegrator(isomer_model)
    context = create_reference_context(problem.system, integrator)
    context.setPositions(paths.positions[0, -1].astype(float))
    assert integrator.getFaults() == [fault] and not integrator.isInEndState()
    context.setPositions(problem.end)
    assert not integrator.getFaults() and integrator.isInEndState()


def test_rotamer_change_in_flexible_chain_defaults_to_torsion_states():
    start, end = (
        build_peptide("AAASAAA", [STRAND] * 3 + [(*STRAND, chi)] + [STRAND] * 3, True)
        for chi in (-60, 60)
    )
    transition = create_transition(start, end, "implicit/obc2.xml")
    ((quartet, (lower_bound, upper_bound)),) = transition.end_state.ranges.items()
    atoms = list(transition.topology.atoms())
    assert {"CA", "CB", "OG"} < {atoms[i].name for i in quartet}
    angle = np.degrees(mdtraj.compute_dihedrals(create_trajectory(*end), [quartet])[0, 0])
    assert lower_bound < angle < upper_bound
