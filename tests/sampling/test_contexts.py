"""Sampling in OpenMM Contexts, and interruption of `sample` by SIGINT."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import openmmdoob as doob
import pytest
from cases import scale_gains
from openmmdoob.sampling import controlled
from oracles import assert_close


@pytest.fixture
def context_sampler(monkeypatch):
    def sample_in_contexts(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(controlled, "needs_contexts", lambda _: True)
            return doob.sample(*arguments, **options)

    return sample_in_contexts


@pytest.mark.parametrize(
    "model_fixture", ["model", "flexible_model", "brownian_model", "mixture_model"]
)
def test_context_paths_match_kernel_paths(model_fixture, request, context_sampler):
    model = request.getfixturevalue(model_fixture)
    actual = context_sampler(model, 5, seed=2**40, stride=37)
    expected = doob.sample(model, 5, seed=2**40, stride=37)
    np.testing.assert_allclose(actual.positions, expected.positions, atol=2e-3)
    np.testing.assert_array_equal(actual.channels, expected.channels)
    for attribute in ("energies", "max_energy", "temperatures", "log_weights", "costs"):
        actual_values = np.nan_to_num(getattr(actual, attribute))
        expected_values = np.nan_to_num(getattr(expected, attribute))
        assert_close(actual_values, expected_values, 0.02)
    np.testing.assert_allclose(actual.log_likelihoods, expected.log_likelihoods, rtol=1e-4)


def test_flags_paths_that_diverge_in_a_context(model, context_sampler):
    paths = context_sampler(scale_gains(model, position_gain=1e6), 3, stride=100)
    assert paths.blew_up.all() and not paths.reached.any()


LONG_SAMPLING_SCRIPT = """
import dataclasses, sys, numpy as np, openmmdoob as doob
from openmmdoob.sampling import controlled
model = doob.load(sys.argv[1])
model = dataclasses.replace(model, transition=dataclasses.replace(model.transition, steps=10**6))
controlled.needs_contexts = lambda _: sys.argv[2] == "contexts"
print(flush=True)
doob.sample(model, 1000, stride=10**6, device="cpu")
"""


@pytest.mark.parametrize("backend", ["kernels", "contexts"])
def test_sigint_interrupts_long_sampling_call(model_file, backend):
    command = [sys.executable, "-c", LONG_SAMPLING_SCRIPT, model_file, backend]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(1)
        os.kill(process.pid, signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=10)[1]
