"""A force group as the control, checked against closed forms for uniform forces."""

import copy

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from oracles import KT, assert_close, assert_mean, get_positions, get_velocities
from platforms import create_seeded_integrator, create_simulation, run_steered_path

MASSES = np.tile([1.0, 16, 0], 400)
FRICTION = 5
STEP_SIZE = 0.002
STEP_COUNT = 100


def create_controlled_particles(energy):
    """Returns a System of free particles, and an integrator whose control is the field `energy`."""
    system, force = openmm.System(), openmm.CustomExternalForce(energy)
    force.addGlobalParameter("doob_time", -1)
    force.setForceGroup(3)
    for mass in MASSES:
        force.addParticle(system.addParticle(mass))
    system.addForce(force)
    integrator = doob.DoobIntegrator.withoutModel(300, FRICTION, STEP_SIZE, STEP_COUNT * STEP_SIZE)
    integrator.setControlForceGroup(3)
    integrator.setRandomNumberSeed(1)
    return system, integrator


def test_ramped_force_has_closed_form_drift_and_cost(platform):
    system, integrator = create_controlled_particles("-500*doob_time*x")
    copied = copy.deepcopy(integrator)
    context = run_steered_path(system, copied, np.zeros((1200, 3)), platform)
    masses, forces = MASSES[MASSES > 0], 500 * STEP_SIZE * np.arange(STEP_COUNT)
    decay = np.exp(-FRICTION * STEP_SIZE)
    expected_cost = (
        (forces**2).sum() * STEP_SIZE**2 * (1 / masses).sum() / (2 * KT * (1 - decay**2))
    )
    assert copied.getControlCost() == pytest.approx(expected_cost, rel=1e-5)
    assert abs(copied.getLogWeight() + expected_cost) < 4 * np.sqrt(2 * expected_cost)
    expected_momentum = STEP_SIZE * forces @ decay ** np.arange(STEP_COUNT)[::-1]
    assert_mean(
        get_velocities(context)[MASSES > 0, 0] * masses, expected_momentum, 0.15 * expected_momentum
    )
    assert context.getParameter("doob_time") == -1


def test_control_force_is_inactive_outside_a_path(mixed_precision_platform):
    final_positions = []
    for energy in ("-500*x", "0*x"):
        system, integrator = create_controlled_particles(energy)
        context = mixed_precision_platform.create_context(system, integrator)
        context.setPositions(np.ones((1200, 3)))
        integrator.step(10)
        final_positions.append(get_positions(context))
        groups = integrator.getIntegrationForceGroups()
        assert context.getState(getEnergy=True, groups=groups).getPotentialEnergy()._value == 0
    assert_close(*final_positions, 1e-12)


def test_control_force_does_not_affect_other_compound_members(mixed_precision_platform):
    system, integrator = create_controlled_particles("-500*x")
    compound = openmm.CompoundIntegrator()
    compound.addIntegrator(openmm.VerletIntegrator(STEP_SIZE))
    compound.addIntegrator(integrator)
    context = mixed_precision_platform.create_context(system, compound)
    context.setPositions(np.zeros((1200, 3)))
    compound.step(10)
    assert not get_positions(context).any()


def test_control_force_replaces_the_guide(model, mixed_precision_platform):
    system, force = copy.deepcopy(model.transition.system), openmm.CustomExternalForce("-40*y")
    force.addParticle(1)  # a hydrogen, which no guide steers
    force.setForceGroup(31)
    system.addForce(force)
    integrator = create_seeded_integrator(model)
    integrator.setControlForceGroup(31)
    simulation = create_simulation(
        model, mixed_precision_platform, integrator=integrator, system=system
    )
    integrator.startPath()
    simulation.step(500)
    assert integrator.getControlCost() == pytest.approx(40**2 / (4 * 1.008 * KT), rel=5e-3)


def test_rejects_missing_control_or_change_after_context_creation(model):
    system, integrator = create_controlled_particles("x")
    integrator.setControlForceGroup(4)
    with pytest.raises(openmm.OpenMMException, match="force group 4, but this System has no force"):
        run_steered_path(system, integrator, np.zeros((1200, 3)))
    integrator.setControlForceGroup(None)
    with pytest.raises(openmm.OpenMMException, match="without a model requires a control"):
        run_steered_path(system, integrator, np.zeros((1200, 3)))
    with pytest.raises(doob.InputError, match="has no states"):
        integrator.isInEndState()
    simulation = create_simulation(model)
    with pytest.raises(openmm.OpenMMException, match="before making a Simulation"):
        simulation.integrator.setControlForceGroup(0)
