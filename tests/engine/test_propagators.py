"""One suite for every propagator: SIMD lanes, CUDA thread blocks and OpenMM Contexts."""

import pickle
from dataclasses import replace

import numpy as np
import openmm
import pytest
from cases import PHI, create_double_well, create_peptide
from openmm import app
from openmmdoob.chemistry.molecule import Molecule
from openmmdoob.chemistry.symmetry import Symmetry
from openmmdoob.core.random_streams import RandomStream
from openmmdoob.engine.collective_variables import (
    ContactFraction,
    Coordinate,
    Distance,
    Interval,
    Rmsd,
    Torsion,
)
from openmmdoob.engine.dynamics import Dynamics
from openmmdoob.engine.observables import NO_STATE, Observables
from openmmdoob.engine.walkers import WalkerState
from oracles import compute_dihedrals

FRAME_ARRAYS = ["positions", "velocities"]


@pytest.fixture(params=["simd", "cuda", "contexts"])
def create_propagator(request, monkeypatch):
    device = "cpu"
    if request.param == "cuda":
        request.getfixturevalue("gpu")
        device = "cuda:0"

    def create(system, observables=None, friction=1):
        dynamics = Dynamics(system, 300, friction, 0.002).to_device(device)
        with monkeypatch.context() as patch:
            if request.param == "contexts":
                patch.setattr(Dynamics, "runs_in_contexts", True)
                patch.setattr(dynamics, "_context_system", system)
            return dynamics.create_propagator(observables)

    return create


@pytest.fixture(scope="module")
def peptide():
    """Its center-of-mass motion is removed at every third step."""
    case = create_peptide(constraints=app.HBonds, removeCMMotion=False)
    case.system.addForce(openmm.CMMotionRemover(3))
    return case


@pytest.fixture(scope="module")
def peptide_observables(peptide):
    # The second permutation exchanges two hydrogens of the first methyl group.
    symmetry = Symmetry([[0, 2], [2, 0]], [0, 2, 3, 4], [(6, 4, 1, 0)])
    molecule = Molecule(np.ones(22, bool), True, [symmetry])
    pairs = np.transpose(np.triu_indices(22, 10))
    variables = [
        Torsion(PHI),
        Distance((1, 18)),
        Rmsd(molecule, peptide.end[[2, 1, 0, *range(3, 22)]], np.arange(22)),
        ContactFraction(pairs, np.full(len(pairs), 0.5)),
    ]
    return Observables(22, variables, [[Interval(Torsion(PHI), -np.pi, 0)]])


def create_walkers(positions, count, seed=7):
    return WalkerState.create(np.repeat(positions[None], count, axis=0), seed, RandomStream.EXACT)


def fetch_positions(segment):
    return segment.state.fetch().positions


def test_frames_and_observables_match_the_simd_kernels_and_mdtraj(
    create_propagator, peptide, peptide_observables
):
    offsets = np.array([0, 2**32 - 3, 2**40], np.uint64)  # the second carries into the high word
    state = replace(create_walkers(peptide.start, 3), step_counts=offsets)
    reference = Dynamics(peptide.system, 300, 1, 0.002).create_propagator()
    actual, expected = (
        propagator.advance(state, 10, stride=4, record=FRAME_ARRAYS)
        for propagator in (create_propagator(peptide.system, peptide_observables), reference)
    )
    assert actual.frame_steps.tolist() == [0, 4, 8, 10]
    x = actual.fetch_frames("positions")
    np.testing.assert_allclose(x, expected.fetch_frames("positions"), atol=2e-5)
    for name in ("velocities", "energies", "kinetic_energies"):
        np.testing.assert_allclose(
            actual.fetch_frames(name), expected.fetch_frames(name), atol=0.03
        )
    values = actual.observations.values
    angles = compute_dihedrals(x.reshape(-1, 22, 3), PHI)
    np.testing.assert_allclose(np.degrees(values[..., 0]).ravel(), angles[:, 0], atol=0.01)
    np.testing.assert_allclose(values, peptide_observables.evaluate(x).values, atol=1e-5)
    assert (actual.observations.labels == 0).all()


def test_successive_advances_equal_one_long_advance(
    create_propagator, peptide, peptide_observables
):
    propagator = create_propagator(peptide.system, peptide_observables)
    state = create_walkers(peptide.start, 2)
    expected = fetch_positions(propagator.advance(state, 9))
    actual = propagator.advance(propagator.advance(state, 4).state, 5)
    assert actual.state.step_counts.tolist() == [9, 9]
    # A Context has more precision than the state that is stored between advances.
    is_bitwise = not hasattr(propagator, "_system")
    np.testing.assert_allclose(fetch_positions(actual), expected, 0, 0 if is_bitwise else 1e-5)


def test_a_pickled_checkpoint_replays_any_subset_of_walkers(
    create_propagator, peptide, peptide_observables
):
    propagator = create_propagator(peptide.system, peptide_observables)
    checkpoint = propagator.advance(create_walkers(peptide.start, 3), 2).state
    original = propagator.advance(checkpoint, 6)
    assert "positions" not in original.buffers
    propagator, checkpoint = pickle.loads(pickle.dumps((propagator, checkpoint)))
    subset = np.array([2, 0])
    replay = propagator.advance(checkpoint.select_walkers(subset), 6, stride=1, record=FRAME_ARRAYS)
    np.testing.assert_array_equal(
        replay.fetch_frames("positions")[:, -1], fetch_positions(original)[subset]
    )


def test_a_clone_diverges_and_its_parent_keeps_its_trajectory(
    create_propagator, peptide, peptide_observables
):
    propagator = create_propagator(peptide.system, peptide_observables)
    state = propagator.advance(create_walkers(peptide.start, 3), 1).state
    clones = state.clone_walkers(np.array([2, 2, 0])).clone_walkers(np.array([0, 1, 1, 2]))
    assert clones.noise_indices.tolist() == [2, 3, 4, 0]  # no index is reused, even a dropped one
    expected, actual = (fetch_positions(propagator.advance(each, 4)) for each in (state, clones))
    np.testing.assert_array_equal(actual[[0, 3]], expected[[2, 0]])
    assert np.abs(np.diff(actual[:3], axis=0)).max(axis=(1, 2)).min() > 1e-4


def test_each_walker_stops_at_its_first_frame_in_a_stop_state(create_propagator):
    bounds = [(-9, -0.01), (0.01, 9), (-0.003, 0.003)]
    states = [[Interval(Coordinate(0, 0), *pair)] for pair in bounds]
    system = create_double_well(barrier=1).system
    propagator = create_propagator(system, Observables(1, states=states), friction=30)
    state = create_walkers(np.zeros((1, 3)), 19)
    state.positions[3, 0, 0], state.positions[5] = 0.1, np.nan
    unstopped = propagator.advance(state, 40, stride=2, record=FRAME_ARRAYS)
    x, v = (unstopped.fetch_frames(name) for name in FRAME_ARRAYS)
    has_stopped = ~(np.abs(x[:, :, 0, 0]) < 0.01)
    last_frames = np.where(has_stopped.any(axis=1), has_stopped.argmax(axis=1), 20)
    assert {0, 20} < set(last_frames.tolist())

    segment = propagator.advance(state, 40, [0, 1], stride=2, record=FRAME_ARRAYS)
    end_state, last = segment.state.fetch(), (np.arange(19), last_frames)
    np.testing.assert_array_equal(end_state.step_counts, 2 * last_frames)
    np.testing.assert_array_equal(end_state.positions, x[last])
    np.testing.assert_array_equal(np.delete(end_state.velocities - v[last], 5, axis=0), 0)
    np.testing.assert_array_equal(segment.last_labels, unstopped.observations.labels[last])
    assert segment.last_labels[[3, 5]].tolist() == [1, NO_STATE]
    x[np.arange(21) > last_frames[:, None]] = np.nan
    np.testing.assert_array_equal(segment.fetch_frames("positions"), x)


def test_a_stopped_walker_uses_no_more_force_evaluations():
    everywhere = Observables(1, states=[[Interval(Coordinate(0, 0), -9, 9)]])
    dynamics = Dynamics(create_double_well().system, 300, 1, 0.002)
    count_before = dynamics.forces.evaluations
    state = create_walkers(np.zeros((1, 3)), 11)
    dynamics.create_propagator(everywhere).advance(state, 10**9, [0], stride=10**8)
    assert dynamics.forces.evaluations - count_before == 11


def test_cuda_state_is_not_copied_between_advances(gpu, peptide, peptide_observables, monkeypatch):
    dynamics = Dynamics(peptide.system, 300, 1, 0.002).to_device("cuda:0")
    propagator = dynamics.create_propagator(peptide_observables)
    state = propagator.advance(create_walkers(peptide.start, 2), 1).state
    evaluator, host_bytes = dynamics.forces.get_device_evaluator(True, "cuda:0"), []
    upload = evaluator.upload

    def record_upload(array, dtype):
        host_bytes.append(array.nbytes * isinstance(array, np.ndarray))
        return upload(array, dtype)

    monkeypatch.setattr(evaluator, "upload", record_upload)
    monkeypatch.setattr(evaluator, "upload_image", None)
    state = propagator.advance(state.clone_walkers(np.zeros(8, int)), 1).state
    assert state.positions.device == gpu.device
    assert sum(host_bytes) < 8 * 22 * 3 * 4  # less than the positions alone
