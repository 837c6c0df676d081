"""The `doob` command: its results, its output files and its errors."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib.image
import mdtraj
import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import PHI, create_double_well, create_peptide
from openmmdoob_arguments import main
from oracles import compute_dihedrals, read_directory
from structure_files import write_pdb

DOUBLE_WELL = "--expression -2*x^2+x^4+y^2 --start -1,0 --end 1,0 --noise 0.7 --duration 4"


def run_doob(command):
    return main(shlex.split(command))


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch, model_file):
    """Changes to a temporary directory with valid and invalid input files."""
    monkeypatch.chdir(tmp_path)
    system, topology, start, end = create_peptide()
    two_residue_peptide = create_peptide(residue_count=2)
    write_pdb(Path("a.pdb"), topology, start)
    write_pdb(Path("b.pdb"), topology, end)
    write_pdb(Path("two_residues.pdb"), two_residue_peptide.topology, two_residue_peptide.end)
    for name in "ab":
        lines = Path(f"{name}.pdb").read_text().splitlines(keepends=True)
        backbone_lines = [line for line in lines if "CB " not in line and " HB" not in line]
        Path(f"{name}_incomplete.pdb").write_text("".join(backbone_lines))
    Path("system.xml").write_text(openmm.XmlSerializer.serialize(system))
    Path("empty.pdb").touch()
    Path("model.pt").write_bytes(model_file.read_bytes())
    Path("damaged.pt").write_bytes(model_file.read_bytes()[:-999])


def test_default_cpu_job_does_not_import_torch():
    script = """
import sys
import openmmdoob as doob
from openmmdoob_arguments import main
for command in sys.argv[1:]:
    assert main(command.split()) == 0
doob.DoobIntegrator("trained.pt")
assert "torch" not in sys.modules
"""
    commands = [
        "train a.pdb b.pdb --forcefield amber14-all.xml --out trained.pt --device cpu",
        "sample trained.pt --paths 2 --out run --device cpu",
        "sample trained.pt --paths 2 --kind gaussian --out gaussian --device cpu",
        "rate trained.pt --relative-error 0.5 --out run --device cpu",
        "report run",
        "export run --out xtc",
    ]
    subprocess.run([sys.executable, "-c", script, *commands], check=True)


def test_demo_writes_paths_plot_and_rate():
    executable = Path(sys.executable).with_name("doob")
    process = subprocess.run(
        [executable, "demo"], check=True, capture_output=True, encoding="utf-8"
    )
    assert "guided" in process.stdout and not process.stderr
    assert "100 exact paths" in process.stdout and "probability" in process.stdout
    assert "rate constant" in Path("doob-demo/report.html").read_text("utf-8")
    for name in ("paths", "exact"):
        path = doob.load_paths(f"doob-demo/{name}").to_mdtraj(99)
        phi = np.degrees(mdtraj.compute_phi(path)[1][:, 0])
        assert len(phi) == 101 and not -50 < phi[0] < 150 and 0 < phi[-1] < 120
    assert matplotlib.image.imread("doob-demo/ramachandran.png").std() > 0.1


def test_train_sample_and_export_match_python_api(capsys):
    options = "--temperature 310 --end-state 4,6,8,14:30:100 --json"
    assert run_doob(f"train a.pdb b.pdb --out new.pt {options}") == 0
    output = capsys.readouterr()
    assert "amber14-all.xml + implicit/gbn2.xml" in output.err
    assert json.loads(output.out)["action"] == doob.load("new.pt").action
    assert run_doob("sample new.pt --paths 12 --out run --seed 4") == 0
    assert "steered" in capsys.readouterr().out
    expected = doob.sample(doob.load("new.pt"), 12, seed=4, stride=5)
    assert run_doob("export run --out run --format dcd") == 0
    path = mdtraj.load("run/guided_0011.dcd", top="run/topology.pdb")
    np.testing.assert_allclose(path.xyz, expected.positions[11], atol=1e-6)
    assert 30 < compute_dihedrals(path.xyz[-1], PHI) < 100
    np.testing.assert_array_equal(doob.load_paths("run").log_weights, expected.log_weights)
    manifest = json.loads(Path("run/manifest.json").read_text())
    assert (manifest["kind"], manifest["temperature"], manifest["paths"]) == ("guided", 310, 12)


def test_exact_sampling_and_rate_match_python_api(capsys):
    assert run_doob(f"train {DOUBLE_WELL} --radius 0.2 --out new.pt") == 0
    model = doob.load("new.pt")
    assert run_doob("rate new.pt --seed 3 --duration 6 --relative-error 0.2") == 0
    assert str(doob.rate(model, 3, 0.2, duration=6)) in capsys.readouterr().out
    assert run_doob("sample new.pt --paths 30 --kind exact --duration 2 --stride 7 --out run") == 0
    expected = doob.sample(model, 30, "exact", stride=7, duration=2)
    np.testing.assert_array_equal(doob.load_paths("run").positions, expected.positions)
    summary = json.loads(Path("run/summary.json").read_text())
    assert (summary["kind"], summary["duration"], summary["converged"]) == ("exact", 2, True)
    assert summary["effective_paths"] == expected.effective_paths
    assert run_doob("rate new.pt --max-evaluations 1e4") == 1
    assert "Raise max_evaluations" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options", ["", "--order 2 --network --steps 20 --layers 8 8 --checkpoint c"]
)
def test_trains_and_samples_analytic_potential(options, capsys):
    assert run_doob(f"train {DOUBLE_WELL} --radius 0.2 --out new.pt {options}") == 0
    assert run_doob("sample new.pt --paths 70 --kind gaussian --metrics --stride 9 --out run") == 0
    expected = doob.sample(doob.load("new.pt"), 70, "gaussian", stride=9)
    assert str(expected.metrics) in capsys.readouterr().out
    np.testing.assert_array_equal(doob.load_paths("run").positions, expected.positions)
    assert doob.load_paths("run").reached.mean() > 0.95
    assert json.loads(Path("run/summary.json").read_text())["kind"] == "gaussian"


def test_deterministic_gaussian_run_records_settings_in_summary():
    assert run_doob("sample model.pt --paths 2 --kind gaussian --deterministic --out run") == 0
    path = doob.load_paths("run").to_mdtraj(1)
    assert 30 < compute_dihedrals(path.xyz[-1], PHI) < 100
    summary = json.loads(Path("run/summary.json").read_text())
    assert (summary["deterministic"], summary["force_evaluations"]) == (True, 0)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train missing.pdb b.pdb", "missing.pdb: No such file"),
        ("train a.pdb empty.pdb", "empty.pdb is empty"),
        ("train a.pdb two_residues.pdb", "are different molecules"),
        ("train a.pdb b_incomplete.pdb", "in ALA 2 (chain A), the end lacks CB"),
        ("train a_incomplete.pdb b_incomplete.pdb", "no template for ALA 2"),
        ("train a.pdb a.pdb", "same heavy-atom structure"),
        ("train a.pdb b.pdb --temperature -5", "temperature must be a positive number"),
        ("train a.pdb b.pdb --forcefield nothing.xml", "cannot read the force field"),
        ("train a.pdb b.pdb --system a.pdb", "not a serialised OpenMM System"),
        ("train a.pdb b.pdb --system system.xml --constraints None", "is incompatible with"),
        ("train a.pdb b.pdb --end-state 4,6:1", "cannot parse the state"),
        ("train a.pdb b.pdb --out a.pdb --overwrite", "would replace the input"),
        ("train a.pdb b.pdb --out damaged.pt", "damaged.pt exists"),
        ("train a.pdb b.pdb --out missing/new.pt", "cannot write"),
        ("train a.pdb", "give the files START and END"),
        ("train a.pdb b.pdb --noise 1", "--noise needs --expression"),
        ("train a.pdb b.pdb --steps 5", "--steps needs --network"),
        ("train a.pdb b.pdb --network --checkpoint model.pt", "would replace the input"),
        (
            f"train {DOUBLE_WELL} --network --checkpoint a.pdb",
            "a.pdb is damaged, or is not a checkpoint",
        ),
        (f"train {DOUBLE_WELL} --network --checkpoint damaged.pt", "is not a checkpoint"),
        (f"train {DOUBLE_WELL} --temperature 3", "--temperature is incompatible with --expression"),
        (f"train {DOUBLE_WELL} --end 1,zero", "--end must be coordinates"),
        (f"train {DOUBLE_WELL} --expression x^2+z", "unknown variable z"),
        ("train --expression x --start 0 --end 1", "needs --noise and --duration"),
        ("sample model.pt --paths 1 --deterministic --out run", "only Gaussian paths"),
        ("sample damaged.pt --paths 1 --out run", "damaged.pt is damaged"),
        ("sample a.pdb --paths 1 --out run", "not a model file"),
        ("sample missing.pt --paths 1 --out run", "missing.pt: No such file"),
        ("sample model.pt --paths 0 --out run", "number of paths"),
        ("sample model.pt --paths 1 --out a.pdb", "a.pdb"),
        ("sample model.pt --paths 1 --scheduler none.json --out run", "none.json: No such file"),
        ("report . --out page.html", "manifest.json"),
        ("demo --out .", "is not empty"),
        ("sample model.pt --paths 5 --kind exact --max-evaluations 1e5 --out .", "too few"),
        ("sample model.pt --paths 5 --duration 3 --out .", "requires kind 'exact'"),
    ],
)
def test_invalid_input_prints_one_error_and_modifies_no_files(command, message, capsys):
    original_files = read_directory(".")
    assert run_doob(command if "--out" in command else f"{command} --out model.pt --overwrite") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("doob: error: ") and message in line
    assert read_directory(".") == original_files


def test_non_finite_training_writes_no_model(capsys):
    system, topology, start, end = create_double_well("sqrt(x^2 - 0.05^2)")
    write_pdb(Path("a.pdb"), topology, start)
    write_pdb(Path("b.pdb"), topology, end)
    Path("system.xml").write_text(openmm.XmlSerializer.serialize(system))
    assert run_doob("train a.pdb b.pdb --system system.xml --out new.pt") == 1
    assert "not finite" in capsys.readouterr().err
    assert not Path("new.pt").exists()


def test_help_imports_neither_openmm_nor_numpy():
    command = [sys.executable, "-X", "importtime", Path(sys.executable).with_name("doob"), "--help"]
    process = subprocess.run(command, check=True, capture_output=True, text=True)
    assert "sample" in process.stdout and "argparse" in process.stderr
    assert not re.search(r"\| +(openmm|numpy)$", process.stderr, re.M)
