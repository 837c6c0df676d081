"""The batched CUDA kernels, against OpenMM and the SIMD kernels."""

from dataclasses import asdict, replace

import numpy as np
import openmmdoob as doob
import pytest
import torch
from cases import (
    create_all_terms_case,
    create_double_well,
    create_peptide,
    perturb_positions,
    scale_gains,
)
from openmm import app
from openmmdoob.core.random_streams import RandomStream
from openmmdoob.engine import device_selection
from openmmdoob.engine.dynamics import Dynamics
from openmmdoob.potentials.gpu import evaluator, launch
from oracles import assert_close, compute_reference_forces
from training_options import override_training_options


def upload_array(gpu, x):
    return torch.as_tensor(x, device=gpu.device)


@pytest.mark.parametrize(("precision", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-9)])
@pytest.mark.parametrize("by_thread", [False, True])
def test_every_term_matches_reference(gpu, by_thread, precision, tolerance, monkeypatch):
    monkeypatch.setattr(evaluator, "_MIN_BY_THREAD_BATCH", 0 if by_thread else 10**9)
    system, _, start, _ = create_all_terms_case()
    batched, x = (
        doob.BatchedForces(system, device="cuda"),
        perturb_positions(start, 19).astype(precision),
    )
    assert not batched.pooled
    for actual, expected in zip(
        batched(upload_array(gpu, x)), compute_reference_forces(system, x), strict=True
    ):
        assert actual.device == gpu.device and actual.numpy(force=True).dtype == precision
        assert_close(actual.numpy(force=True), expected, tolerance)
    if precision is np.float32:
        v = perturb_positions(0 * start, 19, standard_deviation=1).astype(precision)
        assert_close(
            batched.hessian_vector(x, v), batched.to_device("cpu").hessian_vector(x, v), 1e-4
        )


@pytest.mark.parametrize(("shared_kib", "max_threads"), [(227, 1024), (48, 1024), (16, 128)])
def test_forces_match_with_scratch_in_either_memory_and_any_block_shape(
    gpu, shared_kib, max_threads, monkeypatch
):
    """The cases have 2, 1 and 0 segments in shared memory. The last has more atoms than threads."""
    monkeypatch.setattr(gpu, "shared_bytes", min(gpu.shared_bytes, shared_kib * 1024))
    monkeypatch.setattr(launch, "_MAX_THREADS", max_threads)
    files = "amber14-all.xml", "implicit/gbn2.xml"
    system, _, start, _ = create_peptide(*files, residue_count=13, implicitSolventKappa=1.2)
    x = perturb_positions(start, 3, standard_deviation=0.001)
    actual = doob.BatchedForces(system, device="cuda")(x)
    for a, b in zip(actual, doob.BatchedForces(system)(x), strict=True):
        assert_close(a, b, 1e-10)


def test_gradients_on_the_device_match_the_cpu(gpu):
    system, _, start, _ = create_all_terms_case()
    gradients = []
    for name, device in (("cuda", gpu.device), ("cpu", "cpu")):
        x = torch.tensor(
            perturb_positions(start, 2), dtype=torch.float32, device=device, requires_grad=True
        )
        energies, forces = doob.BatchedForces(system, device=name)(x)
        gradients += torch.autograd.grad(energies.sum() + forces.square().sum(), x)
    assert_close(gradients[0].numpy(force=True), gradients[1].numpy(), 1e-3)
    assert doob.BatchedForces(system, device="cuda")(upload_array(gpu, start)[None][:0])[
        0
    ].shape == (0,)


def run_short_paths(model, dynamics, kind="guided", path_indices=(5, 1), steps=20):
    """A guide's schedule is compressed into `steps`. A feedback law needs the model's steps."""
    problem, control = model.transition, model.create_control(0, kind)
    starts = problem.initial_configurations[
        np.array(path_indices) % len(problem.initial_configurations)
    ]
    steps = problem.steps if "feedback_law" in control else steps
    options = {"path_indices": np.array(path_indices), "stride": 7, "control": control}
    return asdict(dynamics.run(starts, steps, 3, RandomStream.PATHS, **options))


def assert_same_batches(actual, expected):
    for name, values in expected.items():
        assert_close(np.nan_to_num(actual[name]), np.nan_to_num(values), 2e-3)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("model", "guided"),
        ("brownian_model", "guided"),
        ("inertial_valley_model", "guided"),
        ("valley_model", "gaussian"),
        ("full_covariance_model", "gaussian"),
    ],
)
def test_paths_match_the_cpu(gpu, name, kind, request):
    model = request.getfixturevalue(name)
    model = scale_gains(model, 0.01) if name in ("model", "brownian_model") else model
    dynamics = model.transition.dynamics
    assert_same_batches(
        *(run_short_paths(model, d, kind) for d in (dynamics.to_device("cuda:0"), dynamics))
    )


def test_paths_match_the_cpu_with_several_warps_and_constraint_clusters(gpu):
    case = create_peptide(
        "amber14-all.xml", "implicit/obc2.xml", residue_count=5, constraints=app.HBonds
    )
    dynamics = Dynamics(case.system, 300, 1, 0.001)
    runs = (
        d.run(case.start[None], 8, 1, RandomStream.PATHS)
        for d in (dynamics.to_device("cuda:0"), dynamics)
    )
    assert_same_batches(*map(asdict, runs))


def test_a_path_is_independent_of_its_batch_and_of_nan_in_another_path(gpu, model, monkeypatch):
    monkeypatch.setattr(evaluator, "_MAX_BLOCK_COUNT", 16)
    dynamics = model.transition.dynamics.to_device("cuda:0")
    starts = np.array(model.transition.initial_configurations[:20])
    starts[1, 3] = np.nan  # the same block then runs path 17
    batch = dynamics.run(starts, 3, 0, RandomStream.PATHS)
    single = dynamics.run(starts[17:18], 3, 0, RandomStream.PATHS, path_indices=np.array([17]))
    np.testing.assert_array_equal(single.positions[0], batch.positions[17])
    assert np.isnan(batch.max_energy).tolist() == [i == 1 for i in range(20)]


@pytest.mark.parametrize(
    ("name", "kind"), [("model", "guided"), ("full_covariance_model", "gaussian")]
)
def test_results_are_independent_of_thread_order(emulated_gpu, name, kind, request):
    model, runs = scale_gains(request.getfixturevalue(name), 0.01), []
    system, _, start, _ = create_all_terms_case()
    for emulated_gpu.reverses_thread_order in (False, True):
        runs.append(
            run_short_paths(
                model, model.transition.dynamics.to_device("cuda:0"), kind, path_indices=(0,)
            )
        )
        runs[-1]["forces"] = doob.BatchedForces(system, device="cuda")(
            perturb_positions(start, 20)
        )[1]
    np.testing.assert_equal(*runs)


def test_the_cancel_flag_ends_a_kernel(emulated_gpu, model, monkeypatch):
    monkeypatch.setattr(
        emulated_gpu, "create_cancel_flag", lambda: torch.ones(1, dtype=torch.int32)
    )
    dynamics = model.transition.dynamics.to_device("cuda:0")
    starts, control = model.transition.initial_configurations, model.create_control(0)
    batch = dynamics.run(starts, 10**6, 0, RandomStream.PATHS, control=control)
    assert not batch.costs.any()


def test_training_and_sampling_use_the_gpu_by_default(gpu, monkeypatch):
    monkeypatch.setattr(device_selection, "_MIN_KERNEL_ATOM_COUNT", 1)
    override_training_options(monkeypatch, min_round_count=0, max_round_count=0)
    transition = doob.Transition(*create_double_well(), duration=0.5, step_size=0.01)
    options = {"network": doob.Network((8,), steps=5, batch=8)}
    expected = doob.train(transition, device="cpu", **options)
    before = transition.dynamics.forces.evaluations
    model = doob.train(transition, **options)
    assert model.gaussian_action == pytest.approx(expected.gaussian_action, rel=1e-3)
    paths = doob.sample(model, 4)
    assert transition.dynamics.forces.evaluations - before < 30  # the two probes
    assert_close(paths.positions, doob.sample(model, 4, device="cpu").positions, 1e-3)


def test_a_gpu_that_disagrees_is_not_used(emulated_gpu, external_field_model, monkeypatch):
    monkeypatch.setattr(device_selection, "_MIN_KERNEL_ATOM_COUNT", 1)
    original_launch = emulated_gpu.launch

    def launch_with_negated_forces(config, *arguments):
        source = config.source.replace("return force.v;", "return -force.v;")
        original_launch(replace(config, source=source), *arguments)

    monkeypatch.setattr(emulated_gpu, "launch", launch_with_negated_forces)
    expected = doob.sample(external_field_model, 2, device="cpu").positions
    with pytest.warns(UserWarning, match="Running on the CPU"):
        np.testing.assert_array_equal(doob.sample(external_field_model, 2).positions, expected)
    with pytest.raises(doob.DeviceError, match="disagree"):
        doob.sample(external_field_model, 2, device="cuda")
