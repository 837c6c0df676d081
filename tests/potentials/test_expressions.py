"""Custom energy expressions in the SIMD kernels, compared with the Reference platform."""

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import create_single_atom
from force_checks import compute_reference_hessian_vector
from hypothesis import given
from hypothesis import strategies as st
from oracles import assert_close, compute_reference_forces

FUNCTION_EXPRESSIONS = [
    *(f"{name}(0.9*sin(x*y))" for name in ("asin", "acos", "tan", "sec")),
    *(f"{name}(1.5 + sin(x - z))" for name in ("sqrt", "log", "csc", "cot")),
    *(f"{name}(x*y - z)" for name in ("exp", "sin", "cos", "atan", "sinh", "cosh", "tanh")),
    *(f"{name}(x*y - z)*x^2" for name in ("erf", "erfc", "abs", "step", "floor", "ceil")),
    *(f"{name}(x*y, z^3)" for name in ("min", "max", "atan2")),
    "select(floor(x), y^2, z^3) + delta(floor(y))*x^2",
    "(2 + x^2)^y + (1 + y^2)^-2.5 + (3 + z)^-3 + x^7",
    "log(exp(-150 - x^2) + exp(-149 - y^2))",
    "a*b/(1 + a^2); a = b - x; b = y*z",
]


def assert_fused_derivatives_match_reference(system, x):
    batched = doob.BatchedForces(system)
    assert batched.pooled == []
    for actual, expected in zip(batched(x), compute_reference_forces(system, x), strict=True):
        assert_close(actual, expected, 1e-11)
    vectors = np.random.default_rng(1).normal(size=x.shape)
    expected = compute_reference_hessian_vector(system, x, vectors, step=1e-6)
    np.testing.assert_allclose(batched.hessian_vector(x, vectors), expected, rtol=1e-5, atol=1e-5)
    return batched


@pytest.mark.parametrize("expression", FUNCTION_EXPRESSIONS)
def test_every_function_matches_openmm(expression):
    system = create_single_atom(expression, (0, 0, 0), (0, 0, 0)).system
    x = np.random.default_rng(0).uniform(-2, 2, (21, 1, 3))
    batched = assert_fused_derivatives_match_reference(system, x)
    if "150" not in expression:  # exp(-150) underflows in single precision
        assert_close(batched(x.astype(np.float32))[1], batched(x)[1], 1e-4)


RANDOM_EXPRESSIONS = st.recursive(
    st.sampled_from(["x", "y", "z", "p", "q", "g", "0.7"]),
    lambda operands: (
        st.builds("({} {} {})".format, operands, st.sampled_from("+-*"), operands)
        | st.builds("{}({})".format, st.sampled_from(["sin", "tanh", "-"]), operands)
        | st.builds("({0}/(1 + {1}^2))".format, operands, operands)
    ),
    max_leaves=20,
)


@given(expression=RANDOM_EXPRESSIONS)
def test_random_expressions_with_parameters_match_openmm(expression):
    system, force = openmm.System(), openmm.CustomExternalForce(f"{expression} + x*y*z")
    force.addGlobalParameter("g", 1.3)
    for name in "pq":
        force.addPerParticleParameter(name)
    for i in range(3):
        system.addParticle(1)
        force.addParticle(i % 2, [i - 0.5, 0.3 * i])
    system.addForce(force)
    assert_fused_derivatives_match_reference(
        system, np.random.default_rng(0).uniform(-1, 1, (5, 3, 3))
    )


def test_domain_error_returns_nan():
    system = create_single_atom("log(x - 1) + sqrt(y - 1)", (0, 0, 0), (0, 0, 0)).system
    energies = doob.BatchedForces(system)(np.array([[[2, 5, 0]], [[0, 5, 0]], [[2, 0, 0.0]]]))[0]
    np.testing.assert_array_equal(energies, [2, np.nan, np.nan])


def test_expression_that_exceeds_the_register_limit_is_pooled():
    expression = "+".join(f"sin({i}*x + y)" for i in range(1, 135))
    system = create_single_atom(expression, (0, 0, 0), (0, 0, 0)).system
    x = np.full((1, 1, 3), 0.3)
    batched = doob.BatchedForces(system)
    assert batched.pooled == ["CustomExternalForce"]
    assert_close(batched(x)[1], compute_reference_forces(system, x)[1], 1e-11)
