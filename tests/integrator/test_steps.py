"""The integration step, the control and the Girsanov weight, on every platform."""

import contextlib

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import create_peptide, replace_channel_weights, scale_gains, tile_model
from openmm import unit
from openmmdoob.core.random_streams import RandomStream
from oracles import (
    KT,
    assert_close,
    assert_mean,
    assert_same_mean,
    compute_reference_forces,
    get_masses,
    get_positions,
    get_velocities,
)
from platforms import (
    REFERENCE,
    create_seeded_integrator,
    create_simulation,
    reset_simulation,
    run_steered_path,
)
from scipy.spatial.transform import Rotation


def test_consecutive_paths_reach_the_end_state(model, platform):
    simulation, reached_count = create_simulation(model, platform), 0
    integrator = simulation.integrator
    for path_index in range(10):
        reset_simulation(simulation, model, path_index)
        assert integrator.isInStartState() and not integrator.isPathActive()
        integrator.startPath(path_index % 2)
        assert integrator.getLogWeight() == 0
        simulation.step(integrator.getPathSteps())
        reached_count += integrator.isInEndState()
        assert integrator.getPathTime()._value == pytest.approx(1)
    assert reached_count >= 9
    assert simulation.currentStep == 10 * 500
    assert simulation.context.getTime()._value == pytest.approx(10)


def test_control_is_inactive_before_and_after_the_path(model, platform):
    guided = create_simulation(model, platform)
    unbiased = create_simulation(scale_gains(model, 0), platform)
    unbiased.integrator.startPath()
    for simulation in (guided, unbiased):
        simulation.step(20)
    assert_close(get_positions(guided.context), get_positions(unbiased.context), 1e-5)
    guided.integrator.startPath()
    for simulation in (guided, unbiased):
        simulation.step(500)
    log_weight = guided.integrator.getLogWeight()
    unbiased.context.setPositions(get_positions(guided.context))
    unbiased.context.setVelocities(get_velocities(guided.context))
    for simulation in (guided, unbiased):
        simulation.step(20)
    assert_close(get_positions(guided.context), get_positions(unbiased.context), 1e-5)
    assert guided.integrator.getLogWeight() == log_weight < -50


@pytest.mark.parametrize("model_fixture", ["model", "flexible_model"])
def test_matches_langevin_middle_at_zero_temperature(model_fixture, request, platform):
    model = request.getfixturevalue(model_fixture)
    actual = create_simulation(model, platform)
    actual.integrator.setTemperature(0)
    langevin = openmm.LangevinMiddleIntegrator(0, 1, model.transition.step_size)
    expected = create_simulation(model, platform, integrator=langevin)
    energies = []
    for simulation in (actual, expected):
        simulation.step(50)
        energies.append(simulation.context.getState(getEnergy=True).getKineticEnergy()._value)
    assert_close(get_positions(actual.context), get_positions(expected.context), 2e-5)
    assert_close(get_velocities(actual.context), get_velocities(expected.context), 1e-3)
    assert energies[0] == pytest.approx(energies[1], rel=1e-3)


def test_velocities_have_maxwell_boltzmann_distribution(platform):
    """At high friction, each step resamples the velocities independently."""
    system = openmm.System()
    masses = np.tile([1.0, 12, 0, 200], 2000)
    for mass in masses:
        system.addParticle(mass)
    integrator = doob.DoobIntegrator.withoutModel(300, 1e5, 0.001, 1)
    integrator.setRandomNumberSeed(1)
    context, draws = platform.create_context(system, integrator), []
    context.setPositions(np.zeros((len(masses), 3)))
    for _ in range(2):
        integrator.step(1)
        draws.append((get_velocities(context) * np.sqrt(masses / KT)[:, None])[masses > 0].ravel())
    assert not get_positions(context)[masses == 0].any()
    first, second = draws
    for samples, mean in (
        (first, 0),
        (first**2, 1),
        (first * second, 0),
        (first[1:] * first[:-1], 0),
    ):
        assert_mean(samples, mean, resolution=0.05)
    assert_mean(first**4, 3, resolution=0.35)


def test_unbiased_mean_energies_match_langevin_middle(model):
    block_means = []
    for integrator in (doob.DoobIntegrator(model), openmm.LangevinMiddleIntegrator(1, 1, 0.002)):
        integrator.setTemperature(400 * unit.kelvin)
        integrator.setFriction(20 / unit.picosecond)
        integrator.setRandomNumberSeed(3)
        simulation, energies = create_simulation(model, integrator=integrator), []
        for _ in range(2100):
            simulation.step(50)
            state = simulation.context.getState(getEnergy=True)
            energies.append((state.getPotentialEnergy()._value, state.getKineticEnergy()._value))
        block_means.append(np.reshape(energies[100:], (100, 20, 2)).mean(axis=1).T)
    for actual, expected in zip(*block_means, strict=True):
        assert_same_mean(actual, expected, resolution=4)


def test_log_weight_equals_log_ratio_of_path_densities(flexible_model, platform):
    """Each step's noise is recovered from the trajectory, with and without the control.

    The masses and the step size differ from the training values.
    """
    system, dt = create_peptide(hydrogenMass=3 * unit.amu, removeCMMotion=False).system, 0.0015
    guided, unbiased = (
        create_simulation(flexible_model, platform, system=system) for _ in range(2)
    )
    masses, decay = get_masses(system)[:, None], np.exp(-dt)
    for simulation in (guided, unbiased):
        simulation.integrator.setStepSize(dt)
    guided.integrator.startPath()
    log_weight = cost = 0
    for _ in range(200):
        x, v = get_positions(guided.context), get_velocities(guided.context)
        unbiased.context.setPositions(x)
        unbiased.context.setVelocities(v)
        guided.step(1)
        unbiased.step(1)
        mean = decay * (v + dt * compute_reference_forces(system, [x])[1][0] / masses)
        shifted_noise, noise = (
            (get_velocities(simulation.context) - mean) / np.sqrt(KT * (1 - decay**2) / masses)
            for simulation in (guided, unbiased)
        )
        log_weight += (noise**2 - shifted_noise**2).sum() / 2
        cost += ((shifted_noise - noise) ** 2).sum() / 2
    assert cost > 10
    assert guided.integrator.getLogWeight() == pytest.approx(log_weight, rel=1e-4)
    assert guided.integrator.getControlCost() == pytest.approx(cost, rel=1e-4)


def test_mean_weight_of_weak_control_is_one(model):
    """The weights are near log-normal, so the control is scaled to a fixed σ of their logarithm.

    An error in the weight biases the mean in proportion to σ², and the variance grows as exp(σ²).
    """
    trial_std = doob.sample(scale_gains(model, 0.002), 2000, stride=500).log_weights.std()
    simulation = create_simulation(scale_gains(model, 0.002 * 0.7 / trial_std))
    log_weights = []
    for path_index in range(3000):
        reset_simulation(simulation, model, path_index)
        simulation.integrator.startPath()
        simulation.integrator.step(500)
        log_weights.append(simulation.integrator.getLogWeight())
    assert np.std(log_weights) > 0.5
    assert_mean(np.exp(log_weights), 1, resolution=0.1)


@pytest.mark.parametrize("model_fixture", ["model", "flexible_model", "external_field_model"])
def test_guided_path_matches_batched_path(model_fixture, request, platform):
    model = request.getfixturevalue(model_fixture)
    problem, simulation = model.transition, create_simulation(model, platform, seed=7)
    batch = problem.dynamics.run(
        problem.initial_configurations[:1],
        problem.steps,
        7,
        RandomStream.PATHS,
        control=model.create_control(0),
        velocities=get_velocities(simulation.context)[None],
    )
    simulation.integrator.startPath(0)
    simulation.step(problem.steps)
    np.testing.assert_allclose(get_positions(simulation.context), batch.positions[0, -1], atol=2e-3)
    assert simulation.integrator.getLogWeight() == pytest.approx(batch.log_weights[0], abs=0.5)


# 80 guided atoms need several reduction passes, and 270 exceed a device's local memory.
@pytest.mark.parametrize("copies_per_axis", [2, 3])
def test_large_guide_matches_reference_platform(model, copies_per_axis, platform):
    large_model = tile_model(model, 1.5 * np.indices((copies_per_axis,) * 3).reshape(3, -1).T)
    system, x = large_model.transition.system, large_model.transition.initial_configurations[0]
    integrators = [create_seeded_integrator(large_model) for _ in range(2)]
    actual = get_positions(run_steered_path(system, integrators[0], x, platform, step_count=60))
    expected = get_positions(run_steered_path(system, integrators[1], x, REFERENCE, step_count=60))
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert integrators[1].getControlCost() > 10
    assert integrators[0].getLogWeight() == pytest.approx(integrators[1].getLogWeight(), rel=1e-3)


def test_control_cost_is_invariant_to_rigid_motion(model, platform):
    rotation, shift = Rotation.from_rotvec([2, -1, 0.5]), np.array([3, -7, 1])
    x, costs = model.transition.initial_configurations[0].astype(float), []
    for start in (x, rotation.apply(x) + shift):
        integrator = create_seeded_integrator(model)
        context = run_steered_path(
            model.transition.system, integrator, start, platform, step_count=1
        )
        costs.append(integrator.getControlCost())
        integrator.step(499)
        assert integrator.isInEndState()
        del context
    assert costs[1] == pytest.approx(costs[0], rel=1e-3)


def test_control_cost_is_invariant_to_permuting_equivalent_atoms(
    symmetric_model, mixed_precision_platform
):
    problem, costs = symmetric_model.transition, []
    for permutation in ([0, 1, 2, 3, 4, 5], [1, 0, 2, 3, 4, 5]):
        integrator = create_seeded_integrator(symmetric_model)
        x = problem.initial_configurations[0][permutation]
        context = run_steered_path(
            problem.system, integrator, x, mixed_precision_platform, step_count=1
        )
        costs.append(integrator.getControlCost())
        integrator.step(integrator.getStepsLeft())
        assert integrator.isInEndState()
        del context
    assert costs[1] == pytest.approx(costs[0], rel=1e-3)


@pytest.mark.parametrize(("step_size", "step_count"), [(0.0005, 2000), (0.003, 334)])
def test_duration_is_independent_of_step_size(
    model, step_size, step_count, mixed_precision_platform
):
    simulation = create_simulation(model, mixed_precision_platform)
    integrator = simulation.integrator
    integrator.setStepSize(step_size)
    integrator.startPath()
    assert integrator.getPathSteps() == step_count
    simulation.step(step_count - 1)
    assert integrator.getStepsLeft() == 1
    simulation.step(1)
    assert integrator.isInEndState() and not integrator.isPathActive()


def test_path_is_independent_of_context_time_and_step_count(model, mixed_precision_platform):
    first, second = (create_simulation(model, mixed_precision_platform) for _ in range(2))
    for simulation in (first, second):
        simulation.integrator.startPath()
        simulation.step(100)
    second.context.setTime(-7)
    second.context.setStepCount(10**6)
    for simulation in (first, second):
        simulation.step(100)
    assert_close(get_positions(second.context), get_positions(first.context), 1e-9)
    assert second.context.getTime()._value == pytest.approx(-6.8)
    assert second.currentStep == 10**6 + 100


def test_diverged_path_has_zero_or_nan_weight(flexible_model, mixed_precision_platform):
    problem = flexible_model.transition
    integrator = create_seeded_integrator(scale_gains(flexible_model, position_gain=1e7))
    context = mixed_precision_platform.create_context(problem.system, integrator)
    context.setPositions(problem.start)
    integrator.startPath()
    with contextlib.suppress(openmm.OpenMMException):  # the CPU platform raises on NaN
        integrator.step(500)
    assert not integrator.getLogWeight() > -1e9
    assert not integrator.isInEndState()


def test_channels_are_drawn_by_weight(model):
    simulation = create_simulation(replace_channel_weights(model, 3, 1))
    channels = []
    assert simulation.integrator.getChannel() is None
    for path_index in range(600):
        reset_simulation(simulation, model, path_index)
        simulation.integrator.startPath()
        simulation.step(1)
        channels.append(simulation.integrator.getChannel())
    assert_mean(channels, 0.25, resolution=0.08)


def test_start_path_rejects_invalid_context_channel_or_positions(model):
    with pytest.raises(openmm.OpenMMException, match="make a Simulation or a Context"):
        doob.DoobIntegrator(model).startPath()
    context_without_positions = REFERENCE.create_context(
        model.transition.system, doob.DoobIntegrator(model)
    )
    with pytest.raises(doob.InputError, match="set the Context's positions"):
        context_without_positions.getIntegrator().startPath()
    simulation = create_simulation(model)
    with pytest.raises(doob.InputError, match="channel must be"):
        simulation.integrator.startPath(7)
    simulation.context.setPositions(model.transition.end)
    with pytest.raises(doob.InputError, match="already in the end state"):
        simulation.integrator.startPath()
    simulation.context.setPositions(3 * model.transition.start)
    with pytest.raises(doob.InputError, match="must begin within"):
        simulation.integrator.startPath()
    assert not simulation.integrator.isPathActive()
