"""Exact paths and rates of molecules, compared with long unbiased simulations."""

import copy
from functools import partial

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import (
    PHI,
    PSI,
    create_argon_pair,
    create_butanoate,
    create_double_well,
    create_single_atom,
    replace_problem_fields,
)
from conftest import train
from openmmdoob.core.random_streams import RandomStream
from openmmdoob.engine.propagator import Propagator
from oracles import (
    KT,
    assert_estimates_agree,
    compute_dihedrals,
    compute_reference_forces,
    compute_standard_error,
)

# The limit on four standard errors of each comparison, relative to the expected value.
RESOLUTION = 0.25
DETECTABLE_BIAS_FACTOR = 1.5
# In kJ/mol. It is low enough for unbiased simulations to make over 1,000 transitions.
BARRIER = 9
PAIR_ENERGY = f"{BARRIER}*(((r - 0.6)/0.2)^2 - 1)^2"
ROTATING_TORSION = (2, 3, 4, 5)
TORSION_STATES = {
    "start_state": doob.TorsionRanges({ROTATING_TORSION: (140, -140)}),
    "end_state": doob.TorsionRanges({ROTATING_TORSION: (-100, -20)}),
}


def create_torsion_problem():
    return doob.Transition(
        *create_butanoate(), temperature=1100, friction=5, duration=1, **TORSION_STATES
    )


def create_double_well_problem(**options):
    return doob.Transition(*create_double_well(barrier=BARRIER), friction=5, **options)


def create_constrained_problem():
    case = create_butanoate()
    for pair in [(2, 3), (3, 4), (4, 5)]:
        case.system.addConstraint(*pair, 0.15)
    return doob.Transition(*case, temperature=1250, friction=5, duration=1)


def create_diagonal_problem():
    """The start basin is wide, and the endpoints differ in both x and y."""
    energy = f"{BARRIER}*((x/0.2)^2 - 1)^2 + 300*(y - 0.375*x - 0.075)^2 + 4000*z^2"
    case = create_single_atom(energy, (-0.2, 0, 0), (0.2, 0.15, 0))
    return doob.Transition(*case, friction=5, duration=2)


def create_pair_problem(is_bonded, energy=PAIR_ENERGY, **options):
    case = create_argon_pair()
    if is_bonded:
        case.topology.addBond(*case.topology.atoms())
    force = openmm.CustomBondForce(energy)
    force.addBond(0, 1)
    case.system.removeForce(0)
    case.system.addForce(force)
    return doob.Transition(*case, **({"friction": 5, "duration": 1} | options))


PROBLEM_FACTORIES = {
    "brownian": partial(create_double_well_problem, order=1, duration=1, step_size=0.0005),
    "two_cartesian_coordinates": create_diagonal_problem,
    "intramolecular_distance": partial(create_pair_problem, is_bonded=True),
    "intermolecular_distance": partial(create_pair_problem, is_bonded=False),
    "torsion_ranges": create_torsion_problem,
    "constraints_and_equivalent_atoms": create_constrained_problem,
}


def simulate_unbiased(problem, duration_count=200, frames_per_duration=10):
    """Runs 256 trajectories of `duration_count` durations, and discards their first tenth.

    Returns:
        The positions, and two masks (trajectories, first frames) over the windows of one duration:
        those that begin in the start state, and those that also finish in the end state.
    """
    configurations = problem.initial_configurations
    batch = problem.dynamics.run(
        configurations[np.arange(256) % len(configurations)],
        duration_count * problem.steps,
        0,
        RandomStream.PATHS,
        stride=problem.steps // frames_per_duration,
    )
    x = batch.positions[:, duration_count * frames_per_duration // 10 :]
    is_start = problem.endpoints.is_in_start_state(x[:, :-frames_per_duration])
    return x, is_start, is_start & problem.endpoints.is_in_end_state(x[:, frames_per_duration:])


def estimate_window_mean(values, mask):
    """The mean of `values`, one for each window in `mask`, and its error between trajectories."""
    sums = np.bincount(np.nonzero(mask)[0], values, minlength=len(mask))
    counts = mask.sum(axis=1)
    mean = sums.sum() / counts.sum()
    return mean, compute_standard_error(sums - mean * counts) / counts.mean()


def assert_unbiased(actual, expected):
    """Two pairs of a value and its standard error agree, and would not with a 1.5-fold bias."""
    assert_estimates_agree(actual, expected, RESOLUTION)
    for factor in (DETECTABLE_BIAS_FACTOR, 1 / DETECTABLE_BIAS_FACTOR):
        with pytest.raises(AssertionError):
            assert_estimates_agree(factor * np.array(actual), expected, np.inf)


@pytest.mark.filterwarnings("ignore:Exact paths rely on reversing time")
@pytest.mark.parametrize("problem_name", PROBLEM_FACTORIES)
def test_probability_and_ensemble_match_unbiased_simulation(problem_name):
    model = train(PROBLEM_FACTORIES[problem_name]())
    problem = model.transition
    x, is_start, is_reactive = simulate_unbiased(problem)
    estimate = doob.rate(model, relative_error=0.04)
    assert_unbiased(
        (estimate.probability, estimate.standard_error),
        estimate_window_mean(is_reactive[is_start], is_start),
    )

    paths = doob.sample(model, 300, "exact", stride=problem.steps // 10)
    assert paths.converged and problem.endpoints.is_in_start_state(paths.positions[:, 0]).all()
    trajectory_indices, first_frames = np.nonzero(is_reactive)
    compute_rmsd = problem.endpoints.molecule.compute_rmsd
    for frame in (0, 5, 10):
        rmsds = compute_rmsd(paths.positions[:, frame], problem.start)
        expected_rmsds = compute_rmsd(x[trajectory_indices, first_frames + frame], problem.start)
        assert_unbiased(
            (rmsds.mean(), rmsds.std() / paths.effective_paths**0.5),
            estimate_window_mean(expected_rmsds, is_reactive),
        )


def test_share_of_channel_over_two_lower_barriers_matches_unbiased_simulation():
    case = create_butanoate()
    torsions = case.system.getForce(2)
    torsions.setTorsionParameters(0, *ROTATING_TORSION, 3, 0, 4)
    torsions.addTorsion(*ROTATING_TORSION, 1, -2 * np.pi / 3, 3)
    model = train(doob.Transition(*case, temperature=300, friction=4, duration=1, **TORSION_STATES))

    def has_negative_rotation(x):
        angles = compute_dihedrals(x, ROTATING_TORSION).reshape(x.shape[:2])
        angles = np.unwrap(angles, period=360)
        return angles[:, -1] < angles[:, 0]

    x, _, is_reactive = simulate_unbiased(
        model.transition, duration_count=500, frames_per_duration=20
    )
    trajectory_indices, first_frames = np.nonzero(is_reactive)
    windows = x[trajectory_indices[:, None], first_frames[:, None] + np.arange(21)]
    estimate = doob.rate(model, relative_error=0.04)
    (channel,) = np.flatnonzero(has_negative_rotation(model.mean_paths()))
    assert_unbiased(
        (estimate.channel_shares[channel], estimate.channel_errors[channel]),
        estimate_window_mean(has_negative_rotation(windows), is_reactive),
    )


def test_path_satisfies_equation_of_motion_across_shooting_point():
    step_size, mass, friction = 0.001, 40, 5
    model = train(create_double_well_problem(duration=0.503, step_size=step_size))  # 503 is prime
    paths = doob.sample(model, 40, "exact")
    x, decay = paths.positions.astype(float), np.exp(-friction * step_size)
    energies, forces = compute_reference_forces(model.transition.system, x.reshape(-1, 1, 3))
    kicks, v = step_size * forces.reshape(x.shape) / mass, np.diff(x, axis=1) / step_size
    # The residual between successive steps of LangevinMiddle is the sum of two noise terms.
    noise = v[:, 1:] - decay * v[:, :-1] - (1 + decay) / 2 * kicks[:, 1:-1]
    noise /= (KT / mass * (1 - decay**2) / 2) ** 0.5
    assert np.abs(noise).max() < 5.5 and noise.std() == pytest.approx(1, 0.02)
    np.testing.assert_allclose(paths.energies.ravel(), energies, atol=1e-3)
    np.testing.assert_array_equal(paths.max_energy, paths.energies.max(axis=1))


def test_context_pool_and_fused_kernels_give_equal_probability():
    # Contexts are slow, so the barrier is low and the steps are long.
    energy = "6*(((r - 0.6)/0.2)^2 - 1)^2"
    model = train(create_pair_problem(is_bonded=False, energy=energy, step_size=0.02))
    force = openmm.CustomCompoundBondForce(2, f"{energy}; r=distance(p1, p2)")
    force.addBond([0, 1])
    system = copy.deepcopy(model.transition.system)
    system.removeForce(0)
    system.addForce(force)
    pooled_model = replace_problem_fields(model, system=system)
    assert pooled_model.transition.dynamics.forces.has_context_pool
    actual = doob.rate(pooled_model, relative_error=0.05, max_evaluations=6e6)
    expected = doob.rate(model, seed=1, relative_error=0.02)
    assert_unbiased(
        (actual.probability, actual.standard_error), (expected.probability, expected.standard_error)
    )


def test_dipeptide_paths_have_winding_numbers_of_their_channels(model):
    paths = doob.sample(model, 100, "exact", stride=5)
    assert paths.converged and paths.reached.all()
    # In the basins the barrier's energy is kinetic, so the temperature is thermal only at φ = 0.
    barrier_frames = np.abs(compute_dihedrals(paths.positions, PHI).reshape(100, -1)).argmin(axis=1)
    assert paths.temperatures[np.arange(100), barrier_frames].mean() == pytest.approx(300, abs=35)

    def compute_net_rotations(x):
        angles = compute_dihedrals(x, PHI, PSI).reshape(*x.shape[:2], 2)
        angles = np.unwrap(angles, axis=1, period=360)
        return angles[:, -1] - angles[:, 0]

    expected = compute_net_rotations(model.mean_paths())[paths.channels]
    differences = compute_net_rotations(paths.positions) - expected
    assert np.mean(np.abs(differences).max(axis=1) < 180) > 0.97


def test_raises_sampling_error_if_duration_is_too_short(model):
    for estimate in (doob.rate, partial(doob.sample, n=5, kind="exact")):
        with pytest.raises(doob.SamplingError, match="too few transitions within"):
            estimate(model, max_evaluations=4e6, duration=0.1)


def test_diverged_shots_and_walkers_do_not_affect_probability(monkeypatch):
    model, advance = train(create_torsion_problem()), Propagator.advance

    def advance_with_divergence(self, *arguments, **options):
        segment = advance(self, *arguments, **options)
        if len(segment.frame_steps) > 2:
            segment.buffers["positions"][::7, -2:] = np.array([1e30, np.nan])[:, None, None]
            if "velocities" in segment.buffers:  # the biased walkers
                segment.buffers["positions"][::7, -2] = segment.state.positions[::7] = np.nan
        return segment

    expected = doob.rate(model, relative_error=0.04)
    monkeypatch.setattr(Propagator, "advance", advance_with_divergence)
    actual = doob.rate(model, relative_error=0.04)
    assert_unbiased(
        (actual.probability, actual.standard_error), (expected.probability, expected.standard_error)
    )


def test_rejects_motion_remover_in_external_field(external_field_model):
    system = copy.deepcopy(external_field_model.transition.system)
    system.addForce(openmm.CMMotionRemover())
    with pytest.raises(doob.InputError, match="removeCMMotion=False"):
        doob.rate(replace_problem_fields(external_field_model, system=system))


def estimate_rate_with_second_barrier(barrier):
    """The start state spans a barrier in y, and only its side at y > 0 leads to the end state.

    The mean path moves too little in y for that coordinate to be biased.
    """
    energy = f"12*((x/0.2)^2 - 1)^2 + {barrier}*((y/0.06)^2 - 1)^2 + 4000*z^2"
    problem = doob.Transition(
        *create_single_atom(energy, (-0.2, 0, 0), (0.2, 0.06, 0)),
        friction=5,
        duration=1,
        start_state=doob.RMSDBall(0.12),
        end_state=doob.RMSDBall(0.07),
    )
    return doob.rate(train(problem), relative_error=0.5, max_evaluations=5e6)


def test_walkers_trapped_by_second_barrier_prevent_convergence():
    assert estimate_rate_with_second_barrier(4).converged
    with pytest.warns(UserWarning, match="of 16 replicas are trapped"):
        estimate = estimate_rate_with_second_barrier(40)
    assert not estimate.converged
    assert estimate.standard_error < 0.5 * estimate.probability  # so only trapping explains it
