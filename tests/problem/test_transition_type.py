"""Every constructor returns an immutable doob.Transition that can be pickled and copied."""

import copy
import pickle
from dataclasses import FrozenInstanceError, fields

import numpy as np
import openmmdoob as doob
import pytest
from cases import create_argon_pair, create_bent_valley, create_double_well
from openmmdoob.problem.analytic import AnalyticProblem
from openmmdoob.problem.molecular import MolecularProblem, SolvatedProblem

CONSTRUCTORS = {
    AnalyticProblem: create_bent_valley,
    MolecularProblem: lambda: doob.Transition(*create_double_well(), duration=0.4, step_size=0.008),
    SolvatedProblem: lambda: doob.Transition(
        *create_argon_pair(3 * np.eye(3)), duration=0.4, step_size=0.008
    ),
}


@pytest.fixture(scope="module", params=CONSTRUCTORS, ids=lambda cls: cls.__name__)
def problem_type(request):
    return request.param


@pytest.fixture(scope="module")
def transition(problem_type):
    return CONSTRUCTORS[problem_type]()


def assert_equivalent(actual, expected):
    assert isinstance(actual, doob.Transition) and type(actual) is type(expected)
    assert str(actual) == str(expected)
    np.testing.assert_equal(actual.endpoints.to_json(), expected.endpoints.to_json())
    x = expected.initial_configurations
    np.testing.assert_array_equal(actual.initial_configurations, x)
    np.testing.assert_equal(actual.dynamics.forces(x), expected.dynamics.forces(x))
    with pytest.raises(FrozenInstanceError):
        actual.temperature = 1


def test_constructor_returns_transition_instance(transition, problem_type):
    assert isinstance(transition, doob.Transition) and type(transition) is problem_type


def test_rejects_attribute_assignment_and_deletion(transition):
    for instance in (transition, transition.endpoints, transition.endpoints.molecule):
        for name in [field.name for field in fields(instance)] + ["duration", "dynamics"]:
            with pytest.raises(FrozenInstanceError):
                setattr(instance, name, None)
            with pytest.raises(FrozenInstanceError):
                delattr(instance, name)


def test_with_duration_does_not_modify_original(transition):
    summary = str(transition)
    longer = transition.with_duration(2 * transition.duration)
    assert isinstance(longer, doob.Transition) and longer.steps == 2 * transition.steps
    assert str(transition) == summary and transition.solute_problem.steps == transition.steps


@pytest.mark.parametrize(
    "duplicate",
    [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))],
    ids=["copy", "deepcopy", "pickle"],
)
def test_duplicate_is_equivalent(transition, duplicate):
    assert transition.dynamics  # cached, so that it is duplicated too
    assert_equivalent(duplicate(transition), transition)


@pytest.mark.parametrize("fixture_name", ["valley_model", "model", "solvated_model"])
def test_loaded_transition_is_equivalent(fixture_name, request, tmp_path):
    model = request.getfixturevalue(fixture_name)
    model.save(tmp_path / "model.pt")
    assert_equivalent(doob.load(tmp_path / "model.pt").transition, model.transition)
