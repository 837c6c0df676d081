"""Transitions on analytic potentials, their channels, and the paper's metrics."""

import numpy as np
import openmmdoob as doob
import pytest
from cases import create_bent_valley, create_mueller_brown, create_two_channels
from oracles import assert_close, assert_mean, compute_reference_forces
from scipy.stats import norm


@pytest.mark.parametrize("covariance", [None, "diagonal"])
def test_mueller_brown_metrics_improve_on_reference_implementation(covariance):
    model = doob.train(create_mueller_brown(), seed=1, covariance=covariance)
    assert 10.29 < model.action < 17.5
    assert covariance or model.force_evaluations < 128_000
    assert model.mean_paths().shape == (1, 276, 2)
    np.testing.assert_allclose(model.covariances()[0, [0, -1]].max(), 0.025**2)
    metrics = doob.sample(model, 2000, "gaussian", stride=275).metrics
    assert metrics.max_energy < -14.81 and 858.5 < metrics.log_likelihood < 872


def test_symmetric_channels_have_equal_weights(mixture_model):
    assert sorted(np.sign(mixture_model.mean_paths()[:, 500, 1])) == [-1, 1]
    np.testing.assert_allclose(mixture_model.channel_weights, 0.5, atol=0.05)
    single_channel_model = doob.train(create_two_channels(), components=1)
    assert len(single_channel_model.channel_weights) == 1
    assert single_channel_model.action > mixture_model.action


def test_channel_with_lower_barrier_has_larger_weight():
    model = doob.train(create_two_channels("0.03*y"))
    assert model.mean_paths()[0, 500, 1] < 0
    assert 0.6 < model.channel_weights[0] < 0.85


def test_action_at_long_duration_stays_near_barrier_height():
    """A path that dwells on the saddle point would have a much larger action."""
    transition = doob.Transition.from_expression("x^4 - 2*x^2", -1, 1, noise=0.3, duration=50)
    barrier_in_kt = 1 / (0.3**2 / 2)
    assert barrier_in_kt < doob.train(transition).action < 1.5 * barrier_in_kt


@pytest.mark.parametrize("fixture_name", ["valley_model", "inertial_valley_model", "mixture_model"])
def test_guided_paths_connect_endpoints_with_cost_near_action(fixture_name, request):
    model = request.getfixturevalue(fixture_name)
    paths, problem = doob.sample(model, 1000, stride=50), model.transition
    assert (paths.positions[:, 0] == problem.start.astype(np.float32)).all()
    distances = np.linalg.norm(paths.positions[:, -1] - problem.end, axis=1)
    np.testing.assert_array_equal(paths.reached, distances <= problem.end_state.radius)
    assert paths.reached.mean() > 0.95
    assert paths.costs.mean() == pytest.approx(model.channel_actions[0], rel=0.15)


@pytest.mark.parametrize("order", [1, 2])
def test_reweighted_guided_paths_estimate_transition_probability(order):
    """In a harmonic well, the final position is Gaussian."""
    transition = doob.Transition.from_expression(
        "x^2", 0, 1.5, 0.7, 2, step_size=0.01, radius=0.2, order=order, sigma_min=0.15
    )
    paths = doob.sample(doob.train(transition), 40_000, stride=200)
    if order == 1:
        variance = 0.7**2 * 0.01 * np.sum(0.98 ** (2 * np.arange(200)))
    else:
        decay, kt = np.exp(-0.01), 0.7**2 / 2
        kick, drift = np.array([[1, 0], [-0.02, 1]]), np.array([[1, 0.005], [0, 1]])
        step, noise = drift @ np.diag([1, decay]) @ drift @ kick, drift[:, 1]
        covariance = np.diag([0, kt])
        for _ in range(200):
            covariance = step @ covariance @ step.T + kt * (1 - decay**2) * np.outer(noise, noise)
        variance = covariance[0, 0]
    probability = np.diff(norm(0, np.sqrt(variance)).cdf([1.3, 1.7]))[0]
    assert_mean(np.exp(paths.log_weights) * paths.reached / probability, 1, resolution=0.3)


@pytest.mark.parametrize("kind", ["guided", "gaussian"])
def test_metrics_match_definitions_in_paper(valley_model, kind):
    paths, problem = doob.sample(valley_model, 5, kind), valley_model.transition
    x = paths.positions.astype(float)
    structures = np.pad(x.reshape(-1, 1, 2), [(0, 0), (0, 0), (0, 1)])
    energies, forces = compute_reference_forces(problem.system, structures)
    energies, drift = energies.reshape(5, -1), forces[:, 0, :2].reshape(x.shape) / (2 * 0.7)
    step_log_densities = norm(0.01 * drift[:, :-1], 0.5 * 0.1).logpdf(np.diff(x, axis=1))
    kt = 0.5**2 * 2 * 0.7 / 2
    log_likelihoods = step_log_densities.sum(axis=(1, 2)) - energies[:, 0] / kt
    assert_close(paths.log_likelihoods, log_likelihoods, 1e-5)
    metrics, peak_energies = paths.metrics, energies.max(axis=1)
    for actual, expected in [
        (metrics.max_energy, peak_energies.mean()),
        (metrics.min_max_energy, peak_energies.min()),
        (metrics.log_likelihood, log_likelihoods.mean()),
        (metrics.max_log_likelihood, log_likelihoods.max()),
    ]:
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
    assert metrics.evaluations == valley_model.force_evaluations + 5 * 401 * (kind == "guided")


def test_stiff_saddle_reduces_default_step_size_and_rejects_explicit_one():
    expression = "x^4 - 2*x^2 + y^2*(1 + 2000*exp(-10*x^2))"
    settings = {"start": (-1, 0), "end": (1, 0), "noise": 0.3, "duration": 4}
    transition = doob.Transition.from_expression(expression, **settings)
    model = doob.train(transition, sigma_min=0.02)
    assert model.transition.steps > 4 * transition.steps and model.transition.sigma_min == 0.02
    assert doob.sample(model, 100, stride=10**6).reached.mean() > 0.95
    settings["step_size"] = transition.step_size
    with pytest.raises(doob.TrainingError, match="curvature along the paths"):
        doob.train(doob.Transition.from_expression(expression, **settings))


def test_expression_accepts_newlines_and_intermediate_variables():
    expression = "a^2 +\r\n\t3*(y - a)^2 - 1;\na = x^2 - 1;\n"
    transition = doob.Transition.from_expression(expression, (-1, 0), (1, 0), 0.5, 4, 0.01, 0.3)
    expected_action = doob.train(create_bent_valley()).action
    assert doob.train(transition).action == pytest.approx(expected_action, abs=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"expression": "x^2 + z"}, "function of x, y: unknown variable z"),
        ({"expression": "x**2"}, r"written x\^2"),
        ({"expression": "x^2 − y"}, r"character '\\u2212'"),
        ({"expression": "foo(x)"}, "unknown function: foo"),
        ({"expression": ""}, "cannot parse expression"),
        ({"expression": "x+" * 6000 + "x"}, "exceeds the limit"),
        ({"expression": len}, "must be a string"),
        ({"expression": "log(x)"}, "not finite at start"),
        ({"expression": "500*x^2"}, "unstable"),
        ({"start": (0, 0, 0)}, "start has 3 coordinates, but end has 2"),
        ({"end": (0, np.nan)}, "finite coordinates"),
        ({"end": (-1, 0)}, "same point"),
        ({"radius": 1}, "overlap"),
        ({"noise": 0}, "noise must be a positive"),
        ({"order": 3}, "order"),
    ],
)
def test_from_expression_rejects_invalid_arguments(changes, message):
    arguments = {"expression": "x^2", "start": (-1, 0), "end": (1, 0), "noise": 1, "duration": 1}
    with pytest.raises(doob.InputError, match=message):
        doob.Transition.from_expression(**arguments | changes, step_size=0.01)


def test_potential_undefined_between_endpoints_raises_training_error():
    transition = doob.Transition.from_expression("sqrt(x^2 - 0.25)", -1, 1, noise=1, duration=1)
    with pytest.raises(doob.TrainingError, match="not finite"):
        doob.train(transition)
