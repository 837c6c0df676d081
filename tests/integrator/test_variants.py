"""Brownian dynamics, analytic potentials, mixtures and Gaussian paths, on every platform."""

import copy

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import (
    create_butanoate,
    create_peptide,
    create_periodic_bonded_system,
    create_single_atom,
    scale_gains,
)
from openmmdoob.core.random_streams import RandomStream
from oracles import KT, assert_close, assert_mean, get_positions, get_velocities
from platforms import (
    GAUSSIAN,
    LINEAR_FEEDBACK_CASES,
    REFERENCE,
    create_seeded_integrator,
    create_simulation,
    run_steered_path,
)


def assert_matches_batched_path(model, options, platform):
    problem, channel = model.transition, len(model.channel_weights) - 1
    kind = options.get("kind", "guided")
    starts = problem.initial_configurations[:1]
    integrator = create_seeded_integrator(model, 7, **options)
    context = platform.create_context(problem.system, integrator)
    context.setPositions(starts[0].astype(float))
    stride = problem.steps // 2
    batch = problem.dynamics.run(
        starts,
        problem.steps,
        7,
        RandomStream.PATHS,
        stride=stride,
        control=model.create_control(channel, kind, noisy="deterministic" not in options),
        velocities=np.zeros_like(starts),
    )
    integrator.startPath(channel)
    tolerance = 2e-5 if kind == "gaussian" else 2e-3
    for expected in batch.positions[0]:
        actual = problem.to_user_shape(get_positions(context))
        np.testing.assert_allclose(actual, problem.to_user_shape(expected), atol=tolerance)
        integrator.step(min(stride, integrator.getStepsLeft()))
    assert integrator.isInEndState() == problem.endpoints.is_in_end_state(batch.positions[0, -1])
    log_weight = np.nan if kind == "gaussian" else batch.log_weights[0]
    assert integrator.getLogWeight() == pytest.approx(log_weight, abs=0.2, nan_ok=True)


@pytest.mark.parametrize(
    ("model_fixture", "options"), [*LINEAR_FEEDBACK_CASES, ("brownian_model", {})], ids=str
)
def test_matches_batched_path_for_every_model_variant(
    model_fixture, options, request, mixed_precision_platform
):
    assert_matches_batched_path(
        request.getfixturevalue(model_fixture), options, mixed_precision_platform
    )


@pytest.mark.parametrize("options", [{}, GAUSSIAN], ids=str)
def test_matches_batched_path_in_every_precision(inertial_valley_model, options, platform):
    assert_matches_batched_path(inertial_valley_model, options, platform)


def test_matches_brownian_integrator_at_zero_temperature(brownian_model, platform):
    simulation = create_simulation(brownian_model, platform)
    simulation.integrator.setTemperature(0)
    brownian = openmm.BrownianIntegrator(0, 5, brownian_model.transition.step_size)
    reference = create_simulation(brownian_model, platform, integrator=brownian)
    start = get_positions(simulation.context)
    simulation.step(50)
    reference.step(50)
    expected = get_positions(reference.context) - start
    assert_close(get_positions(simulation.context) - start, expected, 2e-3)
    assert simulation.integrator.getOrder() == 1


def test_brownian_dynamics_satisfies_equipartition(mixed_precision_platform):
    masses = np.tile([0.5, 7], 2000)
    friction, step_size, stiffness = 3, 0.0005, 600
    system, well = openmm.System(), openmm.CustomExternalForce(f"{stiffness / 2}*(x^2 + y^2 + z^2)")
    for mass in masses:
        well.addParticle(system.addParticle(mass))
    system.addForce(well)
    integrator = doob.DoobIntegrator.withoutModel(300, friction, step_size, 1, order=1)
    integrator.setRandomNumberSeed(1)
    context = mixed_precision_platform.create_context(system, integrator)
    context.setPositions(np.zeros((len(masses), 3)))
    integrator.step(300)
    for mass in masses[:2]:
        euler_correction = 1 - step_size * stiffness / (friction * mass) / 2
        energies = stiffness * get_positions(context)[masses == mass].ravel() ** 2
        assert_mean(energies * euler_correction / KT, 1, resolution=0.08)


def test_batched_brownian_dynamics_satisfies_equipartition():
    case = create_single_atom("30*((x/0.2)^2 - 1)^2 + 400*(y^2 + z^2)", (-0.2, 0, 0), (0.2, 0, 0))
    model = doob.train(doob.Transition(*case, 300, 3, 0.5, 0.001, order=1))
    paths = doob.sample(scale_gains(model, 0), 4000, stride=500)
    assert_mean(800 * paths.positions[:, -1, 0, 1:].ravel() ** 2 / KT, 1, resolution=0.07)
    assert np.isnan(paths.temperatures).all()


def test_brownian_paths_of_a_molecule_reach_the_end_state(brownian_model):
    paths = doob.sample(brownian_model, 200, stride=10**6)
    assert paths.reached.mean() > 0.95
    assert_mean(paths.log_weights + paths.costs, 0, resolution=10)


def test_unbiased_dynamics_is_stable_after_gaussian_path(model, mixed_precision_platform):
    integrator = create_seeded_integrator(model, **GAUSSIAN)
    simulation = create_simulation(model, mixed_precision_platform, integrator=integrator)
    starts = []
    assert integrator.getKind() == "gaussian"
    for _ in range(2):
        integrator.startPath()
        starts.append(get_positions(simulation.context))
        simulation.step(integrator.getPathSteps() + 20)
        assert integrator.isInEndState() and np.abs(get_velocities(simulation.context)).max() < 10
    assert 0 < np.abs(starts[0] - starts[1]).max() < 1e-3


@pytest.mark.parametrize("options", [{}, GAUSSIAN], ids=str)
def test_copy_resumes_from_checkpoint(mixture_model, options, mixed_precision_platform):
    problem, original = mixture_model.transition, create_seeded_integrator(mixture_model, **options)
    duplicate = copy.deepcopy(original)
    original_context = mixed_precision_platform.create_context(problem.system, original)
    original_context.setPositions(problem.positions)
    original.startPath(1)
    original.step(300)
    resumed_context = mixed_precision_platform.create_context(problem.system, duplicate)
    resumed_context.loadCheckpoint(original_context.createCheckpoint())
    for integrator in (original, duplicate):
        integrator.step(200)
    np.testing.assert_array_equal(get_positions(resumed_context), get_positions(original_context))


def test_gaussian_path_sets_fixed_atoms_and_virtual_sites(mixed_precision_platform):
    system, topology, start, end = create_butanoate()
    system.setParticleMass(0, 0)
    system.setVirtualSite(system.addParticle(0), openmm.TwoParticleAverageSite(4, 5, 0.5, 0.5))
    topology.addAtom("M", None, next(topology.residues()))
    endpoints = (np.vstack([x, x[4:].mean(axis=0)]) for x in (start, end))
    model = doob.train(doob.Transition(system, topology, *endpoints, duration=0.2), components=1)
    expected = doob.sample(model, 1, "gaussian", seed=1).positions[0, 60]
    integrator = create_seeded_integrator(model, **GAUSSIAN)
    context = run_steered_path(
        system, integrator, 0 * expected, mixed_precision_platform, step_count=60
    )
    np.testing.assert_allclose(get_positions(context), expected, atol=1e-5)


def test_gaussian_path_rejects_unsupported_systems_and_settings(flexible_model):
    problem, larger_system = flexible_model.transition, create_peptide().system
    larger_system.addParticle(1)
    force_names = [force.getName() for force in larger_system.getForces()]
    larger_system.removeForce(force_names.index("NonbondedForce"))
    for system, message in (
        (larger_system, "only the model's 22 atoms"),
        (create_periodic_bonded_system(), "not periodic"),
    ):
        with pytest.raises(openmm.OpenMMException, match=message):
            REFERENCE.create_context(system, create_seeded_integrator(flexible_model, **GAUSSIAN))
    integrator = create_seeded_integrator(flexible_model, **GAUSSIAN)
    with pytest.raises(openmm.OpenMMException, match="does not support a custom control"):
        integrator.setControlForceGroup(3)
    integrator.setStepSize(0.002)
    with pytest.raises(openmm.OpenMMException, match=r"training step size of 0\.001"):
        run_steered_path(problem.system, integrator, problem.start)
