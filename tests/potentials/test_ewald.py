"""The PME kernels, compared with OpenMM's platforms."""

from functools import cache

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import create_solvated_peptide
from force_checks import find_nonbonded_force
from hypothesis import given
from hypothesis import strategies as st
from openmmdoob.core.random_streams import RandomStream
from openmmdoob.engine.dynamics import Dynamics
from openmmdoob.potentials import ewald
from openmmdoob.potentials.system_properties import read_box
from oracles import compute_reference_forces

BOX_SHAPES = ["cube", "dodecahedron"]


@cache
def create_thermalized_case(box_shape):
    """A solvated peptide with ions and a net charge, and a switching function if triclinic."""
    switching_distance = None if box_shape == "cube" else 0.6
    case = create_solvated_peptide(box_shape, ionic_strength=0.5, switchDistance=switching_distance)
    force = find_nonbonded_force(case.system)
    force.setParticleParameters(0, -0.3, *force.getParticleParameters(0)[1:])
    dynamics = Dynamics(case.system, 300, 1, 0.002)
    assert dynamics.forces.meshed and not dynamics.forces.pooled
    trajectories = dynamics.run(case.start[None], 200, 0, RandomStream.THERMALIZATION, friction=50)
    return case, dynamics, trajectories.positions[0, -1]


def compute_cpu_platform_forces(system, batch):
    """Energies and forces on the CPU platform, whose mesh size the PME kernels use."""
    platform = openmm.Platform.getPlatformByName("CPU")
    context = openmm.Context(system, openmm.VerletIntegrator(0), platform, {"Threads": "1"})
    energies, forces = [], []
    for x in batch:
        context.setPositions(x.astype(float))
        state = context.getState(getEnergy=True, getForces=True)
        energies.append(state.getPotentialEnergy()._value)
        forces.append(state.getForces(asNumpy=True)._value)
    return np.array(energies), np.array(forces)


@pytest.mark.parametrize(
    ("box_shape", "compute_expected"),
    [("cube", compute_reference_forces), ("dodecahedron", compute_cpu_platform_forces)],
)
def test_energies_and_forces_match_openmm(box_shape, compute_expected):
    case, dynamics, x = create_thermalized_case(box_shape)
    energies, forces = dynamics.forces(x[None])
    expected_energies, expected_forces = compute_expected(case.system, x[None])
    np.testing.assert_allclose(energies, expected_energies, atol=0.1)
    np.testing.assert_allclose(forces, expected_forces, atol=0.3)


@pytest.mark.parametrize("box_shape", BOX_SHAPES)
def test_trajectory_energies_match_openmm(box_shape):
    """A stale neighbor list would omit pairs."""
    case, dynamics, x = create_thermalized_case(box_shape)
    trajectories = dynamics.run(np.array([x] * 3), 60, 0, RandomStream.PATHS, stride=3)
    expected_energies = compute_cpu_platform_forces(case.system, trajectories.positions[2])[0]
    np.testing.assert_allclose(trajectories.energies[2], expected_energies, atol=0.1)
    replayed = dynamics.run(
        x[None], 60, 0, RandomStream.PATHS, stride=3, path_indices=np.array([2])
    )
    np.testing.assert_array_equal(replayed.positions[0], trajectories.positions[2])


@given(seed=st.integers(0, 2**32), box_shape=st.sampled_from(BOX_SHAPES))
def test_forces_are_invariant_to_lattice_translations_of_molecules(seed, box_shape):
    case, dynamics, x = create_thermalized_case(box_shape)
    molecule_indices = [
        0 if atom.residue.name in ("ACE", "ALA", "NME") else 1 + atom.residue.index
        for atom in case.topology.atoms()
    ]
    image_offsets = np.random.default_rng(seed).integers(-3, 4, (max(molecule_indices) + 1, 3))
    translated = (x + image_offsets[molecule_indices] @ read_box(case.system)).astype(np.float32)
    np.testing.assert_allclose(dynamics.forces(translated)[1], dynamics.forces(x)[1], atol=2)


@pytest.mark.parametrize("distance", [0, 1e-9, 1e-5])
@pytest.mark.parametrize("charge", [0, 0.4])
def test_coincident_excluded_pair_matches_reference(distance, charge):
    system, force = openmm.System(), openmm.NonbondedForce()
    system.setDefaultPeriodicBoxVectors(*(2 * np.eye(3)))
    for particle_charge in (-0.5, charge, 0.5, -charge):
        system.addParticle(10)
        force.addParticle(particle_charge, 0.3, 0.5)
    force.addException(0, 1, 0, 0.3, 0)
    force.addException(2, 3, 0.1, 0.3, 0.2)  # shares a SIMD vector with the exclusion
    force.setNonbondedMethod(force.PME)
    force.setCutoffDistance(0.9)
    system.addForce(force)
    positions = np.array([[[0, 0.2, 0.3], [distance, 0.2, 0.3], [0.4, 0.3, 0.3], [0.4, 0.6, 0.5]]])
    batched = doob.BatchedForces(system)
    assert batched.meshed
    energies, forces = batched(positions.astype(np.float32))
    expected_energies, expected_forces = compute_reference_forces(system, positions)
    np.testing.assert_allclose(energies, expected_energies, atol=0.01, equal_nan=False)
    np.testing.assert_allclose(forces, expected_forces, atol=0.05, equal_nan=False)


def test_diverged_configuration_does_not_affect_the_batch():
    _, dynamics, x = create_thermalized_case("cube")
    batch = np.array([x] * 4)
    batch[1, 5], batch[2, 7] = np.nan, 1e30
    energies = dynamics.forces(batch)[0]
    assert np.isnan(energies).tolist() == [False, True, True, False] and energies[0] == energies[3]


def test_inaccurate_pme_kernels_fall_back_to_openmm(monkeypatch):
    system = create_thermalized_case("cube")[0].system
    compute_original = ewald._compute_influence_function
    monkeypatch.setattr(
        ewald, "_compute_influence_function", lambda *arguments: 1.02 * compute_original(*arguments)
    )
    assert doob.BatchedForces(system).pooled == ["NonbondedForce"]
