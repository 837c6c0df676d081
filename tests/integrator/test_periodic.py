"""Solutes in periodic boxes, which OpenMM's platforms wrap and reorder."""

import numpy as np
import openmm
import pytest
from cases import (
    PHI,
    TRICLINIC,
    create_argon_pair,
    create_periodic_bonded_system,
    create_single_atom,
    replicate_molecule,
    solvate_molecule,
)
from hypothesis import given
from hypothesis import strategies as st
from openmm import app, unit
from openmmdoob.chemistry.spanning_tree import build_spanning_tree
from oracles import compute_dihedrals, get_masses, get_positions
from platforms import REFERENCE, create_seeded_integrator, run_steered_path
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist


def draw_lattice_vectors(vector_count, seed=0):
    return np.random.default_rng(seed).integers(-2, 3, (vector_count, 3)) @ TRICLINIC


@given(seed=st.integers(0, 2**32), atom_count=st.integers(1, 60))
def test_spanning_tree_matches_scipy(seed, atom_count):
    frames = np.random.default_rng(seed).normal(size=(3, atom_count, 3))
    distances = np.max([cdist(x, x) for x in frames], axis=0)
    ancestors, max_edge_length = build_spanning_tree(frames)
    expected = minimum_spanning_tree(distances).toarray()
    total_length = distances[range(atom_count), ancestors[0]].sum()
    assert total_length == pytest.approx(expected.sum(), rel=1e-5)
    assert max_edge_length == pytest.approx(expected.max(), rel=1e-5)
    ancestor = np.arange(atom_count)
    for _ in range(2 ** len(ancestors)):
        ancestor = ancestors[0][ancestor]
    assert not ancestor.any()


def test_steers_only_the_selected_copy_of_a_molecule(model, platform):
    problem, steered_index = model.transition, 5
    # Shuffled and partly outside the box, so that device platforms reorder and wrap the molecules.
    grid_points = np.indices((2, 2, 3)).reshape(3, -1).T
    offsets = np.random.default_rng(0).permutation(grid_points) * 2.5 - 2
    molecules = problem.initial_configurations[:12] + offsets[:, None]
    topology, x = replicate_molecule(problem.topology, molecules)
    topology.setUnitCellDimensions((5, 5, 7.5))
    force_field = app.ForceField("amber14-all.xml")
    system = force_field.createSystem(topology, app.CutoffPeriodic, 1.2, app.HBonds)
    particles = range(22 * steered_index, 22 * (steered_index + 1))
    atoms = [atom for atom in topology.atoms() if atom.index in particles]
    integrator = create_seeded_integrator(model, atoms=atoms)
    actual = get_positions(run_steered_path(system, integrator, x, platform)).reshape(12, 22, 3)
    phi = compute_dihedrals(actual, PHI)[:, 0]
    assert np.flatnonzero((phi > 0) & (phi < 120)).tolist() == [steered_index]
    reference_integrator = create_seeded_integrator(model, atoms=particles)
    expected = get_positions(run_steered_path(system, reference_integrator, x, REFERENCE))
    np.testing.assert_allclose(actual[steered_index], expected[particles], atol=5e-3)
    assert integrator.getLogWeight() == pytest.approx(reference_integrator.getLogWeight(), rel=0.01)


def test_path_is_invariant_to_per_atom_lattice_shifts(flexible_model, platform):
    integrators = [create_seeded_integrator(flexible_model) for _ in range(2)]
    system = create_periodic_bonded_system()
    x = flexible_model.transition.initial_configurations[0]
    expected = get_positions(run_steered_path(system, integrators[0], x, REFERENCE))
    shifts = draw_lattice_vectors(22)
    context = run_steered_path(system, integrators[1], x + shifts, platform)
    assert integrators[1].isInEndState()
    np.testing.assert_allclose(get_positions(context) - shifts, expected, atol=5e-3)
    assert integrators[1].getLogWeight() == pytest.approx(integrators[0].getLogWeight(), rel=0.01)


def test_path_is_invariant_to_boundary_crossing_and_rewrapping(pair_model, platform):
    x = pair_model.transition.initial_configurations[0]
    velocities = np.array([[6.0, -4, 3]] * 2)
    nonperiodic, periodic = (create_seeded_integrator(pair_model) for _ in range(2))
    system = create_argon_pair().system
    expected = get_positions(run_steered_path(system, nonperiodic, x, velocities=velocities))
    system = create_argon_pair(TRICLINIC).system
    context = run_steered_path(system, periodic, x, platform, step_count=300, velocities=velocities)
    shifts = draw_lattice_vectors(2)
    context.setPositions(get_positions(context) + shifts)
    periodic.step(periodic.getStepsLeft())
    assert periodic.isInEndState() and expected[0, 0] > TRICLINIC[0, 0]
    np.testing.assert_allclose(get_positions(context) - shifts, expected, atol=2e-3)
    assert periodic.getLogWeight() == pytest.approx(nonperiodic.getLogWeight(), rel=0.01)


def test_fixed_frame_path_is_invariant_to_lattice_shift(
    external_field_model, mixed_precision_platform
):
    system = create_single_atom("100*periodicdistance(x, y, z, 0, 0, 0)^2", 0, 0).system
    system.setDefaultPeriodicBoxVectors(*TRICLINIC)
    x = external_field_model.transition.initial_configurations[0]
    expected, shifted = (
        get_positions(
            run_steered_path(
                system,
                create_seeded_integrator(external_field_model),
                start,
                mixed_precision_platform,
            )
        )
        for start in (x, x + draw_lattice_vectors(1))
    )
    assert expected[0, 0] > 0.1
    np.testing.assert_allclose(shifted - draw_lattice_vectors(1), expected, atol=1e-3)


def test_rejects_box_too_small_for_the_transition(pair_model):
    system = create_argon_pair(1.5 * np.eye(3)).system
    with pytest.raises(openmm.OpenMMException, match="over half of the periodic box"):
        run_steered_path(system, create_seeded_integrator(pair_model), pair_model.transition.start)


@pytest.mark.parametrize(
    ("water", "hydrogen_mass", "step_size_fs"), [("tip3p", 4, 4), ("tip4pew", None, 2)]
)
def test_vacuum_model_steers_solute_in_water(
    model, water, hydrogen_mass, step_size_fs, mixed_precision_platform
):
    """Uses PME, rigid water, a barostat, and either repartitioned masses or virtual sites."""
    if mixed_precision_platform == REFERENCE:
        pytest.skip("CPU runs the same kernel, in a tenth of the time")
    force_field, modeller = solvate_molecule(
        model.transition.topology, model.transition.start, water
    )
    options = {
        "hydrogenMass": hydrogen_mass and hydrogen_mass * unit.amu,
        "ewaldErrorTolerance": 0.002,
    }
    system = force_field.createSystem(modeller.topology, app.PME, 0.8, app.HBonds, **options)
    barostat = openmm.MonteCarloBarostat(1, 300, 20)
    barostat.setRandomNumberSeed(1)
    system.addForce(barostat)
    integrator = create_seeded_integrator(model)
    simulation = app.Simulation(
        modeller.topology, system, integrator, *mixed_precision_platform.get_context_arguments()
    )
    simulation.context.setPositions(modeller.positions)
    simulation.context.applyConstraints(1e-5)
    simulation.context.computeVirtualSites()
    for equilibration_step_size, friction in ((0.0005, 200), (0.002, 30)):
        integrator.setStepSize(equilibration_step_size)
        integrator.setFriction(friction)
        simulation.step(200)
    integrator.setFriction(1)
    integrator.setStepSize(step_size_fs * unit.femtosecond)
    initial_state = simulation.context.getState(getPositions=True, getVelocities=True)
    # About 1 path in 30 misses the end state, depending on rounding, so require 4 of at most 6.
    reached = []
    while sum(reached) < 4:
        simulation.context.setState(initial_state)
        integrator.startPath()
        simulation.step(integrator.getPathSteps())
        x = get_positions(simulation.context)
        reached.append(integrator.isInEndState() and 30 < compute_dihedrals(x, PHI).item() < 100)
        assert reached.count(False) <= 2 and integrator.getControlCost() < 3000

    state = simulation.context.getState(getEnergy=True)
    assert integrator.getAtoms() == list(range(22))
    assert state.getPeriodicBoxVolume() != initial_state.getPeriodicBoxVolume()
    for i, j, length in map(system.getConstraintParameters, range(system.getNumConstraints())):
        assert np.linalg.norm(x[i] - x[j]) == pytest.approx(length._value, rel=1e-4)
    simulation.context.computeVirtualSites()
    np.testing.assert_allclose(get_positions(simulation.context), x, atol=1e-6)
    degrees_of_freedom = 3 * (get_masses(system) > 0).sum() - system.getNumConstraints()
    temperature = 2 * state.getKineticEnergy() / degrees_of_freedom / unit.MOLAR_GAS_CONSTANT_R
    assert 240 < temperature.value_in_unit(unit.kelvin) < 400
