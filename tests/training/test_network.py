"""The paper's network, its internal coordinates, and its training by Adam."""

import networkx as nx
import numpy as np
import openmmdoob as doob
import pytest
import torch
from cases import create_bent_valley, create_butanoate, create_two_channels, replace_channel_weights
from hypothesis import given
from hypothesis import strategies as st
from openmmdoob.chemistry.topology import build_bond_graph
from openmmdoob.training.action.drift import ForceDrift
from openmmdoob.training.action.quadrature import create_reporting_rule
from openmmdoob.training.analytic import AnalyticTrainer
from openmmdoob.training.gain_tuning.tuner import GainTuner
from openmmdoob.training.network.adam import Adam
from openmmdoob.training.network.internal_coordinates import InternalCoordinates
from openmmdoob.training.network.path_network import PathNetwork
from oracles import assert_close, assert_mean


def create_random_network(model, coordinates="cartesian"):
    """A network around the mixture of `model`, with nonzero outputs."""
    mixture = model.mixture
    network = PathNetwork(
        mixture,
        log_width_ratios=np.zeros((mixture.process.order, mixture.matrices.size)),
        settings=doob.Network((16, 16, 8), coordinates=coordinates),
        bond_graph=build_bond_graph(model.transition.topology),
        rng=np.random.default_rng(0),
    ).double()
    network.perceptron.weights[-1].data.normal_(0, 0.3, generator=torch.Generator().manual_seed(0))
    return network.requires_grad_(False)


def get_jets(q):
    return [q.mean, *q.covariances]


@pytest.mark.parametrize(
    ("fixture_name", "coordinates"),
    [
        ("mixture_model", "cartesian"),
        ("inertial_valley_model", "cartesian"),
        ("model", "internal"),
        ("brownian_model", "internal"),
    ],
)
def test_jets_match_finite_differences_and_boundary_conditions(fixture_name, coordinates, request):
    model = request.getfixturevalue(fixture_name)
    network, s, ds = create_random_network(model, coordinates), np.linspace(0.1, 0.9, 7), 1e-6
    jets = (get_jets(network(times)) for times in (s, s + ds, s - ds))
    for jet, plus, minus in zip(*jets, strict=True):
        for n in range(1, len(jet)):
            expected = (plus[n - 1] - minus[n - 1]) / (2 * ds * model.transition.duration)
            assert_close(jet[n].numpy(), expected.numpy(), 1e-5)
    boundaries = np.array([0.0, 1.0])
    expected_jets = get_jets(model.mixture.evaluate_marginals(boundaries))
    for jet, expected in zip(get_jets(network(boundaries)), expected_jets, strict=True):
        assert_close(jet[0].numpy(), expected[0], 1e-9)
        assert len(jet) < 3 or np.abs(jet[1].numpy()).max() < 1e-6 * np.abs(expected[0]).max()


@given(
    atom_count=st.integers(1, 14),
    bond_probability=st.floats(0, 0.5),
    seed=st.integers(0, 2**32),
    is_collinear=st.booleans(),
)
def test_internal_coordinates_round_trip(atom_count, bond_probability, seed, is_collinear):
    """The graphs include rings, isolated atoms and several molecules."""
    graph = nx.gnp_random_graph(atom_count, bond_probability, seed)
    frames = np.random.default_rng(seed).normal(size=(2, atom_count, 3))
    if is_collinear:
        frames[0, :, 1:] = 0
    coordinates = InternalCoordinates(graph, frames)
    values = torch.tensor(coordinates.values)
    positions, _ = coordinates([values, 0 * values])
    np.testing.assert_allclose(positions.view(2, -1, 3), frames, atol=1e-7)


def test_loss_is_unbiased_estimate_of_action(mixture_model):
    model = replace_channel_weights(mixture_model, 9, 1)
    network, rng = create_random_network(model), np.random.default_rng(0)
    force_drift = ForceDrift(model.mixture.process, model.transition.dynamics.forces)
    mixture = network.project_to_splines()
    adam = Adam(network, force_drift, doob.Network(), seed=0)
    losses = [float(adam.compute_loss(rng)) for _ in range(300)]
    expected_action = create_reporting_rule(mixture, rng).compute_action(mixture, force_drift)
    assert_mean(losses, expected_action, resolution=1.5)


def test_network_recovers_optimal_weights_from_equal_weights(monkeypatch):
    transition = create_two_channels("0.03*y")
    spline_model = doob.train(transition, covariance="diagonal")
    equal_weight_mixture = replace_channel_weights(spline_model, 1, 1).mixture
    monkeypatch.setattr(AnalyticTrainer, "fit_splines", lambda _: (equal_weight_mixture, 0.0))
    network = doob.Network((16, 16), steps=500, batch=1024, learning_rate=0.02)
    model = doob.train(transition, covariance="diagonal", network=network)
    assert spline_model.channel_weights[0] > 0.6
    np.testing.assert_allclose(model.channel_weights, spline_model.channel_weights, atol=0.05)


@pytest.mark.parametrize(("order", "duration"), [(1, 0.001), (2, 0.3)])
def test_cold_start_in_internal_coordinates_approaches_spline_action(order, duration):
    transition = doob.Transition(*create_butanoate(), duration=duration, order=order)
    spline_model = doob.train(transition, components=1)
    network = doob.Network(
        (32, 32), steps=400, batch=64, learning_rate=0.01, coordinates="internal", warm_start=False
    )
    model = doob.train(transition, network=network)
    assert model.gaussian_action < 1.3 * spline_model.gaussian_action
    for kind in ("guided", "gaussian"):
        assert doob.sample(model, 50, kind, stride=10**6).reached.mean() > 0.9


def test_full_covariance_lowers_molecular_action(full_covariance_model):
    diagonal_model = doob.train(full_covariance_model.transition, components=1)
    assert full_covariance_model.gaussian_action < 0.8 * diagonal_model.gaussian_action
    np.testing.assert_allclose(
        full_covariance_model.mean_paths(), diagonal_model.mean_paths(), atol=1e-9
    )


def test_cartesian_cold_start_with_clashes_gives_finite_model_without_guide(
    flexible_model, monkeypatch, tmp_path
):
    """Gain tuning is made to fail, as it does where dynamics cannot follow the mean path."""
    monkeypatch.setattr(GainTuner, "fit_gains", lambda *_: None)
    network = doob.Network((16, 16), steps=150, batch=32, warm_start=False)
    with pytest.warns(UserWarning, match="Gaussian paths only") as records:
        model = doob.train(flexible_model.transition, network=network)
    assert records[-1].filename == __file__
    assert model.action < model.first_action / 100
    model.save(tmp_path / "model.pt")
    assert doob.sample(doob.load(tmp_path / "model.pt"), 3, "gaussian").reached.all()
    with pytest.raises(doob.InputError, match="has no guide"):
        doob.sample(model, 1)


def test_result_is_independent_of_torch_default_device_and_no_grad():
    network = doob.Network((16, 16), steps=5, batch=32)
    with torch.device("meta"), torch.no_grad():
        model = doob.train(create_bent_valley(), network=network)
    assert model.action == doob.train(create_bent_valley(), network=network).action


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariance": "dense"}, "covariance must be"),
        ({"components": 0}, "components"),
        ({"sigma_min": -1}, "sigma_min"),
        ({"network": True}, "must be a doob.Network"),
        ({"checkpoint": "file"}, "checkpoint requires a network"),
        ({"network": doob.Network(coordinates="internal")}, "no internal coordinates"),
        ({"device": "cuda:99"}, "cannot use the device"),
        ({"device": "gpu"}, "device must be"),
    ],
)
def test_train_rejects_invalid_options(options, message):
    with pytest.raises(doob.InputError, match=message):
        doob.train(create_bent_valley(), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": 3}, "layers"),
        ({"layers": [0]}, "layer's size"),
        ({"steps": 0}, "steps"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"coordinates": "z"}, "coordinates"),
    ],
)
def test_network_rejects_invalid_fields(options, message):
    with pytest.raises(doob.InputError, match=message):
        doob.Network(**options)
