"""`simulate_batch`, against OpenMM and closed forms."""

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import create_peptide, create_single_atom, create_solvated_peptide
from openmm import app, unit
from openmmdoob.engine import recording
from oracles import KT, assert_close, assert_mean, compute_reference_forces

SPRING_CONSTANT = 1000  # kJ/mol/nm², on a mass of 40 Da


@pytest.fixture(scope="module")
def oscillator():
    return create_single_atom(f"{SPRING_CONSTANT / 2}*(x^2+y^2+z^2)", (0, 0, 0), (1, 0, 0)).system


def test_a_damped_oscillator_has_the_closed_form_mean_and_variance(oscillator):
    start = np.tile([0.3, 0, 0], (4000, 1, 1))
    batch = doob.simulate_batch(oscillator, start, 3000, friction=2, stride=200)
    assert batch.positions.shape == batch.velocities.shape == (4000, 16, 1, 3)
    time, frequency = batch.times[1], (SPRING_CONSTANT / 40 - 1) ** 0.5
    phase = frequency * time
    expected = 0.3 * np.exp(-time) * (np.cos(phase) + np.sin(phase) / frequency)
    assert_mean(batch.positions[:, 1, 0, 0], expected, 0.005)
    assert_mean(batch.energies[:, -1], 1.5 * KT, 0.1 * KT)
    assert_mean(batch.temperatures[:, -1], 300, 20)


@pytest.mark.parametrize("environment", ["vacuum", "water", "virtual sites"])
def test_without_noise_replicas_follow_openmm(environment):
    if environment == "vacuum":
        case = create_peptide(constraints=app.HBonds)
    else:
        case = create_solvated_peptide(water_model="tip3p" if environment == "water" else "tip4pew")
    integrator = openmm.LangevinMiddleIntegrator(1e-3, 1e-6, 0.001)
    context = openmm.Context(case.system, integrator, openmm.Platform.getPlatform("Reference"))
    context.setPositions(case.start)
    context.applyConstraints(1e-7)
    context.setVelocitiesToTemperature(300, 1)
    before = context.getState(positions=True, velocities=True)
    integrator.step(8)
    after = context.getState(positions=True, energy=True)
    batch = doob.simulate_batch(
        case.system,
        [before.getPositions()] * 2,
        8,
        1e-3 * unit.kelvin,
        1e-6 / unit.picosecond,
        1 * unit.femtosecond,
        velocities=[before.getVelocities()] * 2,
    )
    np.testing.assert_allclose(batch.positions[1, -1], after.getPositions(True)._value, atol=1e-4)
    assert batch.energies[1, -1] == pytest.approx(after.getPotentialEnergy()._value, abs=1)


def test_energies_are_those_of_the_frames():
    system, _, start, _ = create_peptide("amber14-all.xml", "implicit/gbn2.xml")
    batch = doob.simulate_batch(system, start, 25, step_size=0.001, stride=10)
    np.testing.assert_allclose(batch.times, [0, 0.01, 0.02, 0.025])
    assert_close(batch.energies[0], compute_reference_forces(system, batch.positions[0])[0], 1e-4)


def test_a_replica_depends_on_the_seed_and_its_index_but_not_on_the_batch_size(oscillator):
    few, many, reseeded = (
        doob.simulate_batch(oscillator, np.zeros((count, 1, 3)), 20, seed=seed).positions[:, -1]
        for count, seed in ((3, 1), (40, 1), (3, 2))
    )
    np.testing.assert_array_equal(few, many[:3])
    assert len(np.unique([*many, *reseeded], axis=0)) == 43


def test_continuing_with_the_same_seed_does_not_repeat_the_noise():
    system = create_single_atom("0", (0, 0, 0), (1, 0, 0)).system
    first = doob.simulate_batch(system, np.zeros((3000, 1, 3)), 100, friction=100)
    second = doob.simulate_batch(
        system, first.positions[:, -1], 100, friction=100, velocities=first.velocities[:, -1]
    )
    # After 20 relaxation times a velocity depends on the noise alone.
    products = (first.velocities[:, -1] * second.velocities[:, -1]).ravel() / (KT / 40)
    assert_mean(products, 0, 0.05)


def test_a_diverged_replica_is_flagged_and_leaves_the_others_unchanged():
    system, _, start, _ = create_peptide(constraints=app.HBonds)
    clashing = start.copy()
    clashing[18:] += clashing[1] - clashing[18]
    with pytest.warns(UserWarning, match="1 of 2 replicas diverged"):
        batch = doob.simulate_batch(system, [start, clashing], 30)
    assert batch.has_diverged.tolist() == [False, True]
    expected = doob.simulate_batch(system, start, 30).positions[0]
    np.testing.assert_array_equal(batch.positions[0], expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"positions": np.zeros((2, 5, 3))}, r"shape \(2, 5, 3\), expected \(replicas, 1, 3\)"),
        ({"positions": np.zeros((0, 1, 3))}, r"shape \(0, 1, 3\)"),
        ({"positions": [[[0, 0, 0]], [[0, np.nan, 0]]]}, "replica 1 are not finite"),
        ({"velocities": np.zeros((3, 1, 3))}, "velocities are for 3 replicas"),
        ({"velocities": np.zeros((2, 1, 3)) * unit.nanometer}, "velocities"),
        ({"step_count": -1}, "step_count"),
        ({"step_count": 2.5}, "step_count"),
        ({"stride": 0}, "stride"),
        ({"step_count": 10**9, "stride": 1}, "Raise stride"),
        ({"temperature": -5}, "temperature"),
        ({"device": "tpu"}, "device"),
        ({"system": "system.xml"}, "openmm.System"),
    ],
)
def test_rejects_an_invalid_argument(oscillator, arguments, message):
    defaults = {"system": oscillator, "positions": np.zeros((2, 1, 3)), "step_count": 1}
    with pytest.raises(doob.InputError, match=message):
        doob.simulate_batch(**defaults | arguments)


def test_a_finite_explosion_is_flagged():
    system, force = openmm.System(), openmm.NonbondedForce()
    for _ in range(2):
        system.addParticle(40)
        force.addParticle(0, 0.34, 1)
    system.addForce(force)
    positions = [[[0, 0, 0], [distance, 0, 0]] for distance in (0.38, 0.03)]
    with pytest.warns(UserWarning, match="1 of 2 replicas diverged"):
        batch = doob.simulate_batch(system, positions, 100)
    assert np.isfinite(batch.positions).all() and batch.has_diverged.tolist() == [False, True]


def test_without_degrees_of_freedom_the_temperature_is_nan():
    system = create_single_atom("0", (0, 0, 0), (1, 0, 0)).system
    system.addForce(openmm.CMMotionRemover())
    batch = doob.simulate_batch(system, np.zeros((1, 3)), 5)
    assert np.isnan(batch.temperatures).all() and not batch.has_diverged.any()


def test_frames_from_a_gpu_do_not_depend_on_how_many_fit_in_its_memory(gpu, monkeypatch):
    system, _, start, _ = create_peptide(constraints=app.HBonds)
    clashing = start.copy()
    clashing[18:] += clashing[1] - clashing[18]  # it must not fail the device's verification
    batches = []
    for max_bytes in (2**29, 4 * 8 * start.size):
        monkeypatch.setattr(recording, "_MAX_DEVICE_FRAME_BYTES", max_bytes)
        with pytest.warns(UserWarning, match="1 of 2 replicas diverged"):
            batches.append(doob.simulate_batch(system, [start, clashing], 11, stride=2))
    assert batches[0].device == "cuda:0" and batches[0].positions.shape[1] == 7
    np.testing.assert_equal(*map(vars, batches))


def test_rejects_a_molecule_that_is_split_across_the_box():
    system, _, start, _ = create_peptide(constraints=app.HBonds)
    split = start.copy()
    split[0, 0] += 2
    with pytest.raises(doob.InputError, match=r"replica 1, atoms [01] and [01] are .* nm apart"):
        doob.simulate_batch(system, [start, split], 1)


def test_rejects_a_barostat():
    system, _, start, _ = create_peptide()
    system.addForce(openmm.MonteCarloBarostat(1, 300))
    with pytest.raises(doob.InputError, match=r"MonteCarloBarostat.*constant volume"):
        doob.simulate_batch(system, start, 1)
