"""Extreme numeric arguments give an InputError that names them, or a finite result."""

import math

import numpy as np
import openmmdoob as doob
import pytest
from cases import create_bent_valley, create_double_well, create_peptide, create_solvated_peptide
from hypothesis import given
from hypothesis import strategies as st
from openmmdoob.api.transition import count_mobile_atoms
from openmmdoob.training.analytic import AnalyticTrainer
from openmmdoob.training.trainer import Trainer
from openmmdoob_arguments import main
from structure_files import write_pdb

EXTREME_VALUES = [5e-324, 1e-300, 1e-30, 1e30, 1e300, 10**400, math.inf, math.nan]
DOUBLE_WELL_ARGUMENTS = {
    "expression": "x^4 - 2*x^2",
    "start": -1,
    "end": 1,
    "noise": 0.7,
    "duration": 4,
}
DOUBLE_WELL_COMMAND = "train --expression x^4-2*x^2 --start -1 --end 1 --noise 0.7 --duration 4"


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", ["temperature", "friction", "step_size", "sigma_min", "duration"])
def test_molecular_transition_rejects_extreme_values(name, order):
    for value in EXTREME_VALUES:
        with pytest.raises(doob.InputError, match=name):
            doob.Transition(*create_double_well(), order=order, **{name: value})


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(
    order=st.sampled_from([1, 2]),
    options=st.dictionaries(
        st.sampled_from(
            ["noise", "duration", "step_size", "radius", "sigma_min", "friction", "mass", "end"]
        ),
        st.sampled_from(EXTREME_VALUES) | st.integers(-13, 13).map(lambda power: 10.0**power),
        min_size=1,
        max_size=3,
    ),
)
def test_analytic_transition_is_rejected_or_has_finite_scales(order, options):
    try:
        transition = doob.Transition.from_expression(**DOUBLE_WELL_ARGUMENTS | options, order=order)
    except doob.InputError:
        return
    scales = transition.temperature, transition.step_size, transition.sigma_min
    assert all(0 < scale < np.finfo(np.float32).max for scale in scales)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--noise 1e300", "noise must be from 1e-12 to 1e+12"),
        ("--noise 1e5", "moves the particle by 200 in one step"),
        ("--sigma-min 1e30", "sigma_min must be from 2e-09 to 2 nm"),
        ("--step-size 1e-30", "a path takes from 50 to 1,000,000"),
        ("--radius 1e-9", "resolution of single-precision"),
        ("--end 1e300", "end must have coordinates within"),
        ("--components 9", "components must be"),
    ],
)
def test_train_command_reports_one_line_before_preparation(options, message, tmp_path, capsys):
    arguments = f"{DOUBLE_WELL_COMMAND} {options}".split()
    assert main([*arguments, "--out", str(tmp_path / "model.pt")]) == 1
    stdout, stderr = capsys.readouterr()
    (line,) = stderr.splitlines()
    assert message in line and not stdout and not any(tmp_path.iterdir())


def test_train_rejects_extreme_sigma_min(valley_model, external_field_model):
    for model in (valley_model, external_field_model):
        for value in EXTREME_VALUES:
            with pytest.raises(doob.InputError, match="sigma_min"):
                doob.train(model.transition, sigma_min=value)


def test_nan_action_raises_training_error(external_field_model, monkeypatch):
    monkeypatch.setattr(Trainer, "compute_gaussian_action", lambda *_: math.nan)
    monkeypatch.setattr("openmmdoob.training.pipeline._fit_guide", lambda *_, **__: (None, [0]))
    with pytest.raises(doob.TrainingError, match="'gaussian_action' is not finite"):
        doob.train(external_field_model.transition, components=1, device="cpu")


def test_numerical_failure_raises_training_error(monkeypatch):
    monkeypatch.setattr(AnalyticTrainer, "fit_splines", lambda _: np.linalg.cholesky(-np.eye(2)))
    with pytest.raises(doob.TrainingError, match="failed numerically"):
        doob.train(create_bent_valley())


def test_exact_methods_handle_extreme_values(valley_model):
    with pytest.raises(doob.InputError, match="max_duration"):
        doob.committor(valley_model, [0, 0], max_duration=1e308)
    with pytest.raises(doob.InputError, match="finite in single precision"):
        doob.committor(valley_model, [1e300, 0])
    with pytest.raises(doob.InputError, match="relative_error"):
        doob.rate(valley_model, relative_error=10**400)
    with pytest.warns(UserWarning, match="relative error is .*, not 1e-200"):
        assert 0 < doob.rate(valley_model, 0, 1e-200, max_evaluations=2e7).probability < 1


def test_export_rejects_descending_range(valley_model, tmp_path, capsys):
    doob.sample(valley_model, 6, out=tmp_path)
    assert main(["export", str(tmp_path), "--out", str(tmp_path), "--paths", "0", "5-3"]) == 1
    assert "ascending ranges" in capsys.readouterr().err


def test_mobile_atoms_exclude_solvent_and_massless_particles():
    system, topology, *_ = create_peptide()
    system.setParticleMass(0, 0)
    assert count_mobile_atoms(system, topology, None) == 21
    assert count_mobile_atoms(*create_solvated_peptide()[:2], None) == 22


def test_rejects_oversized_full_covariance_before_preparation(tmp_path, monkeypatch, capsys):
    _, topology, start, end = create_peptide(residue_count=2)
    monkeypatch.chdir(tmp_path)
    write_pdb(tmp_path / "start.pdb", topology, start)
    write_pdb(tmp_path / "end.pdb", topology, end)
    assert main(["train", "start.pdb", "end.pdb", "--covariance", "full", "--out", "m.pt"]) == 1
    stdout, stderr = capsys.readouterr()
    assert stderr == "doob: error: a full covariance takes up to 30 atoms, not 32\n" and not stdout


@pytest.mark.parametrize("value", [1e300, 10**400], ids=["float", "integer"])
def test_states_and_threads_reject_extreme_values(value):
    with pytest.raises(doob.InputError, match="radius"):
        doob.RMSDBall(value)
    with pytest.raises(doob.InputError, match="range of torsion"):
        doob.TorsionRanges({(0, 1, 2, 3): (0, value)})
    with pytest.raises(doob.InputError, match="threads"):
        doob.BatchedForces(create_double_well().system, threads=value)


def test_rejects_max_evaluations_beyond_float_range(valley_model):
    with pytest.raises(doob.InputError, match="max_evaluations"):
        doob.rate(valley_model, max_evaluations=10**400)
