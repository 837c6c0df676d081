"""OpenMM's CUDA platform, with the real NVRTC and a mock driver that executes no kernel.

These tests check that the kernels compile and the plugin links, and count a step's driver calls.
Other tests check the kernels' results, on PoCL or on a real device.
"""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import create_periodic_bonded_system, tile_model
from platforms import run_steered_path

SCRIPT = """
import pickle, sys
from openmm import *
platform = Platform.getPlatformByName("CUDA")
for system, doob_integrator, state in pickle.load(open(sys.argv[1], "rb")):
    for integrator in (LangevinMiddleIntegrator(300, 1, 0.002), doob_integrator):
        context = Context(system, integrator, platform, {"Precision": sys.argv[2]})
        context.setState(state)
        integrator.step(1)
        print("begin", flush=True)
        integrator.step(20)
        print("end", flush=True)
"""


@pytest.fixture(scope="module")
def mock_driver_environment(skip_missing_dependency, tmp_path_factory):
    """The environment variables with which a subprocess loads the mock driver."""
    plugin = Path(openmm.version.openmm_library_path, "plugins", "libOpenMMCUDA.so")
    if not plugin.exists():
        skip_missing_dependency("nvrtc")
    directory = tmp_path_factory.mktemp("cuda")
    source = Path(__file__).with_name("idle_cuda_driver.cpp")
    subprocess.run(
        ["c++", "-shared", "-fPIC", source, "-o", directory / "libcuda.so.1"], check=True
    )
    library_path = os.pathsep.join(
        filter(None, [str(directory), os.environ.get("LD_LIBRARY_PATH")])
    )
    return os.environ | {"LD_LIBRARY_PATH": library_path, "OPENMM_CACHE_DIR": str(directory)}


def create_active_path_case(model, system, **options):
    """Returns the System, the integrator and a State in which a path is active.

    startPath() would read positions back, which the mock driver never stores. setState() does not.
    """
    integrator, x = doob.DoobIntegrator(model, **options), model.transition.positions
    context = run_steered_path(system, integrator, x, step_count=1)
    return system, integrator, context.getState(getPositions=True, getIntegratorParameters=True)


@pytest.mark.parametrize("precision", ["single", "mixed", "double"])
def test_steered_step_adds_no_kernel_launch_or_synchronization(
    mock_driver_environment,
    model,
    flexible_model,
    brownian_model,
    inertial_valley_model,
    precision,
    tmp_path,
):
    large_model = tile_model(model, 1.5 * np.indices((3, 3, 3)).reshape(3, -1).T)
    cases = [
        create_active_path_case(model, model.transition.system),
        create_active_path_case(flexible_model, create_periodic_bonded_system()),
        create_active_path_case(large_model, large_model.transition.system),
        create_active_path_case(brownian_model, brownian_model.transition.system),
        create_active_path_case(inertial_valley_model, inertial_valley_model.transition.system),
        create_active_path_case(model, model.transition.system, kind="gaussian"),
    ]
    (tmp_path / "cases").write_bytes(pickle.dumps(cases))
    command = [sys.executable, "-c", SCRIPT, tmp_path / "cases", precision]
    result = subprocess.run(
        command, env=mock_driver_environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    call_logs = [part.partition("end\n")[0] for part in result.stdout.split("begin\n")[1:]]
    assert len(call_logs) == 2 * len(cases)
    for langevin_log, doob_log in zip(call_logs[::2], call_logs[1::2], strict=True):
        kernels = "beginGuidedStep", "beginFeedbackStep"
        assert sum(doob_log.count(f"launch {kernel}\n") for kernel in kernels) == 20
        assert doob_log.count("launch") <= langevin_log.count("launch")
        assert "wait" not in doob_log
