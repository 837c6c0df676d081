"""Runs the scripts in examples/, and the Python blocks and commands in README.md."""

import re
import runpy
import shlex
import subprocess
from pathlib import Path

import matplotlib.image
import mdtraj
import pytest
from cases import create_peptide
from dask_jobqueue.slurm import SLURMJob
from distributed import Client
from openmmdoob_arguments import main
from structure_files import write_pdb
from training_options import override_training_options

ROOT = Path(__file__).parents[2]
EXAMPLES_DIRECTORY = ROOT / "examples"


def test_examples_run_with_the_trained_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("train", "integrator", "sample", "exact"):
        runpy.run_path(str(EXAMPLES_DIRECTORY / f"{name}.py"))
    output = capsys.readouterr().out
    assert "Reached the end state: True" in output and "1,000 guided paths" in output
    assert "200 exact paths" in output and "transition states" in output
    assert len(mdtraj.load("path.dcd", top="start.pdb")) == 100


def test_replicas_example_equilibrates_at_the_thermostat_temperature(capsys):
    batch = runpy.run_path(str(EXAMPLES_DIRECTORY / "replicas.py"))["batch"]
    assert "replicas=64, frames=51, atoms=22, duration=10 ps" in capsys.readouterr().out
    assert batch.temperatures.mean() == pytest.approx(300, abs=10)


def test_readme_code_blocks_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, topology, start, end = create_peptide()
    write_pdb(Path("start.pdb"), topology, start)
    write_pdb(Path("end.pdb"), topology, end)
    readme = (ROOT / "README.md").read_text("utf-8")
    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", readme, re.S):
        exec(block, namespace)
    assert namespace["paths"].reached.mean() > 0.95
    assert namespace["integrator"].getControlCost() > 0
    for line in re.findall(r"^doob (.*)", readme, re.M):
        assert main(shlex.split(line, comments=True)) == 0
    assert "probability at 1 ps" in Path("run/report.html").read_text("utf-8")
    assert len(list(Path("xtc").glob("*.xtc"))) == 10


@pytest.mark.parametrize(
    ("name", "output_file"), [("chignolin", "folding.pdb"), ("water", "in-water/paths.csv")]
)
def test_large_examples_run_with_minimal_tuning(name, output_file, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    override_training_options(monkeypatch, ranking_seconds=0, tuning_seconds=0, max_step_count=0)
    runpy.run_path(str(EXAMPLES_DIRECTORY / f"{name}.py"), run_name="__main__")
    reached_percent = re.search(r"  reached .*\((.*)%\)", capsys.readouterr().out)
    assert float(reached_percent[1]) > 80 and Path(output_file).exists()


def test_slurm_example_requests_a_gpu_and_runs_on_a_local_cluster(
    valley_model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(EXAMPLES_DIRECTORY / "slurm.py"))
    script = SLURMJob("tcp://127.0.0.1:1", **example["JOB_OPTIONS"]).job_script()
    assert "#SBATCH --gres=gpu:1" in script and "--nthreads 1" in script
    valley_model.save("model.pt")
    with Client(processes=False, dashboard_address=None) as client:
        example["run_production"](client, path_count=100, relative_error=0.2)
    assert "100 guided paths" in Path("production.html").read_text("utf-8")


def test_potentials_example_saves_a_plot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["potentials.py", "two-channels"])
    runpy.run_path(str(EXAMPLES_DIRECTORY / "potentials.py"), run_name="__main__")
    assert matplotlib.image.imread("two-channels.png").std() > 0.1


def test_openpathsampling_shoots_from_an_exact_path(model_file, tmp_path, skip_missing_dependency):
    python = ROOT / "build" / "ops" / "bin" / "python"
    if not python.exists():
        skip_missing_dependency("openpathsampling")
    options = ["--kind", "exact", "--paths", "1", "--stride", "1", "--out", str(tmp_path)]
    assert main(["sample", str(model_file), *options]) == 0
    assert main(["export", str(tmp_path), "--format", "dcd", "--out", str(tmp_path)]) == 0
    command = [python, EXAMPLES_DIRECTORY / "ops_shooting.py", model_file, tmp_path]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert re.search(r"After 20 moves, [1-9]\d* of \d+ frames are new", output)
