"""Committors and transition states, compared with the closed form in one dimension."""

import numpy as np
import openmmdoob as doob
import pytest
from cases import PHI
from conftest import train
from oracles import assert_mean, compute_dihedrals
from scipy.integrate import quad


@pytest.fixture(scope="module")
def tilted_well_model():
    return train(doob.Transition.from_expression("(x^2 - 1)^2 + 0.2*x", -1, 1, 0.6, 3, 0.002, 0.3))


def compute_exact_committor(x):
    """∫ exp(U/kT) from the start state's boundary to x, normalized at the end state's boundary."""

    def integrate_to(upper):
        return quad(lambda x: np.exp(((x * x - 1) ** 2 + 0.2 * x) / 0.18), -0.7, upper)[0]

    return np.vectorize(integrate_to)(np.clip(x, -0.7, 0.7)) / integrate_to(0.7)


def test_committor_matches_closed_form(tilted_well_model):
    x, shot_count = np.array([[-0.9, -0.3, -0.1], [0.1, 0.3, 0.8]]), 4000
    actual = doob.committor(tilted_well_model, x[..., None], shots=shot_count)
    expected = compute_exact_committor(x)
    assert np.all(np.abs(actual - expected) <= 4 * np.sqrt(expected * (1 - expected) / shot_count))


def test_transition_states_have_committor_one_half(tilted_well_model):
    paths = doob.sample(tilted_well_model, 60, "exact")
    states = doob.transition_states(tilted_well_model, paths)
    assert states.kind == "exact" and len(states.paths) > 50
    assert_mean(compute_exact_committor(states.positions[:, 0]), 0.5, 0.06)
    frame_indices = np.searchsorted(paths.times, states.times)
    np.testing.assert_array_equal(paths.positions[states.paths, frame_indices], states.positions)


def test_dipeptide_transition_states_lie_on_phi_barrier(model):
    problem = model.transition
    assert doob.committor(model, [problem.start, problem.end]).tolist() == [0, 1]
    states = doob.transition_states(model, doob.sample(model, 12, stride=2), shots=40)
    assert states.kind == "guided" and len(states.paths) >= 8
    assert np.abs(compute_dihedrals(states.positions, PHI)).max() < 35


def test_undecided_shots_give_nan_and_warn_at_call_site(tilted_well_model):
    with pytest.warns(UserWarning, match="1 of 2 structures is NaN") as records:
        committors = doob.committor(tilted_well_model, [[0], [1]], max_duration=0.01)
    assert np.isnan(committors[0]) and committors[1] == 1
    assert records[0].filename == __file__

    paths = doob.sample(tilted_well_model, 4)
    with pytest.warns(UserWarning, match="structures is NaN") as records:
        doob.transition_states(tilted_well_model, paths, max_duration=0.01)
    assert records[0].filename == __file__


def test_rejects_invalid_positions(model):
    start = model.transition.start
    for x, message in [(start[1:], "shape"), (start * np.nan, "finite"), (10 * start, "in nm")]:
        with pytest.raises(doob.InputError, match=message):
            doob.committor(model, x)
