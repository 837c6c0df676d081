"""Resuming the network's training from a checkpoint file."""

import numpy as np
import openmmdoob as doob
import pytest
import torch
from cases import create_bent_valley, create_double_well
from openmmdoob.training.network import fitting
from openmmdoob.training.network.adam import Adam
from training_options import override_training_options


def create_small_network(step_count, **options):
    return doob.Network((16, 16), steps=step_count, batch=32, **options)


def test_resumed_run_equals_uninterrupted_run(tmp_path, monkeypatch):
    options = {"network": create_small_network(30, learning_rate=np.float64(0.01)), "seed": 3}
    expected = doob.train(create_bent_valley(), checkpoint=tmp_path / "uninterrupted", **options)
    original_step, step_indices = Adam.step, []

    def interrupt_step_17(adam):
        step_indices.append(adam.step_count)
        if len(step_indices) == 18:
            raise KeyboardInterrupt
        original_step(adam)

    monkeypatch.setattr(fitting, "CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(Adam, "step", interrupt_step_17)
    with pytest.raises(KeyboardInterrupt):
        doob.train(create_bent_valley(), checkpoint=tmp_path / "run", **options)
    resumed = doob.train(create_bent_valley(), checkpoint=tmp_path / "run", **options)
    assert step_indices == [*range(18), *range(17, 30)]
    assert resumed.action == expected.action
    assert resumed.force_evaluations == expected.force_evaluations
    np.testing.assert_array_equal(resumed.mean_paths(), expected.mean_paths())


def test_rejects_checkpoint_of_different_run_without_modifying_it(tmp_path, model_file):
    path, network = tmp_path / "run", create_small_network(3)
    doob.train(create_bent_valley(), network=network, checkpoint=path)
    original_bytes = path.read_bytes()
    for transition, options, message in [
        (create_bent_valley(friction=2), {}, "differs in the transition's"),
        (create_bent_valley(), {"seed": 1}, "differs in the seed"),
        (create_bent_valley(), {"network": doob.Network()}, "differs in the layers"),
        (create_bent_valley(), {"network": create_small_network(2)}, "already at step 3"),
        (create_bent_valley(), {"checkpoint": model_file}, "not a checkpoint"),
    ]:
        with pytest.raises(doob.InputError, match=message):
            doob.train(transition, **{"network": network, "checkpoint": path} | options)
    assert path.read_bytes() == original_bytes


def test_molecular_checkpoint_has_keys_of_format_version_1(tmp_path, monkeypatch):
    override_training_options(monkeypatch, tuning_seconds=0)
    transition = doob.Transition(*create_double_well(), duration=0.5, step_size=0.01)
    doob.train(transition, network=create_small_network(1), checkpoint=tmp_path / "run")
    contents = torch.load(tmp_path / "run", weights_only=True)
    assert contents.keys() == {"version", "settings", "state", "ends", "System"}
    assert contents["version"] == 1

    problem_keys = "temperature", "friction", "step_size", "steps", "order", "expression"
    assert contents["settings"].keys() == {
        *("layers", "coordinates", "warm_start", "seed", "covariance", "sigma_min", "components"),
        *(f"transition's {key}" for key in problem_keys),
        "masses",
    }
    assert contents["settings"]["transition's expression"] is None

    state = contents["state"]
    assert state.keys() == {"start", "adam", "evaluations"}
    assert state["start"].keys() == {"means", "widths", "log_weights", "growth", "first_action"}
    assert state["adam"].keys() == {"network", "optimiser", "steps", "level"}
    # The optimizer's state refers to the parameters by their order.
    perceptron_keys = "slopes", "offsets", "weights.0", "weights.1", "biases.0", "biases.1"
    expected_keys = ["log_weights", *(f"perceptron.{key}" for key in perceptron_keys)]
    assert list(state["adam"]["network"]) == expected_keys
