"""OpenMM's reporters and PathReporter, on steered paths."""

import io

import mdtraj
import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import PHI
from openmm import app
from oracles import compute_dihedrals
from platforms import create_seeded_integrator, create_simulation, reset_simulation


def test_openmm_reporters_record_a_steered_path(
    model, mixed_precision_platform, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    simulation, table = create_simulation(model, mixed_precision_platform), io.StringIO()
    columns = "step time potentialEnergy kineticEnergy totalEnergy temperature speed remainingTime"
    simulation.reporters += [
        app.DCDReporter("path.dcd", 100),
        app.XTCReporter("path.xtc", 100),
        app.PDBReporter("path.pdb", 100),
        app.PDBxReporter("path.cif", 100),
        app.CheckpointReporter("path.chk", 300),
        app.CheckpointReporter("state.xml", 300, writeState=True),
        app.StateDataReporter(table, 100, totalSteps=500, **dict.fromkeys(columns.split(), True)),
    ]
    simulation.integrator.startPath()
    simulation.step(500)
    simulation.reporters.clear()
    for extension in ("dcd", "xtc", "pdb"):
        frames = mdtraj.load(f"path.{extension}", top="path.pdb")
        assert len(frames) == 5 and 30 < compute_dihedrals(frames.xyz[-1], PHI) < 100
    assert app.PDBxFile("path.cif").getNumFrames() == 5
    step, time, *_, temperature, _, _ = table.getvalue().splitlines()[-1].split(",")
    assert (int(step), float(time)) == (500, pytest.approx(1)) and 100 < float(temperature) < 600
    for load, name in (
        (simulation.loadCheckpoint, "path.chk"),
        (simulation.loadState, "state.xml"),
    ):
        load(name)
        assert simulation.integrator.getStepsLeft() == 200
        simulation.step(1)


def test_path_reporter_writes_at_interval_and_last_step(model, mixed_precision_platform, tmp_path):
    simulation, log_weights = create_simulation(model, mixed_precision_platform), []
    simulation.reporters.append(doob.PathReporter(tmp_path / "paths.csv", 200))
    for channel in range(2):
        reset_simulation(simulation, model, channel)
        simulation.step(30)
        simulation.integrator.startPath(channel)
        simulation.step(570)
        log_weights.append(simulation.integrator.getLogWeight())
    step, time, progress, channel, cost, log_weight, in_end_state = np.loadtxt(
        tmp_path / "paths.csv", delimiter=",", unpack=True
    )
    assert step.tolist() == [200, 400, 530, 800, 1000, 1130]
    assert time.tolist() == [0.34, 0.74, 1] * 2 and progress.tolist() == [34, 74, 100] * 2
    assert channel.tolist() == [0, 0, 0, 1, 1, 1] and log_weight[2::3].tolist() == log_weights
    assert in_end_state[::3].tolist() == [0, 0] and in_end_state[2::3].tolist() == [1, 1]
    assert (np.diff(cost.reshape(2, 3)) > 0).all()


def test_path_reporter_appends_while_compound_member_is_current(model, tmp_path):
    compound, path = openmm.CompoundIntegrator(), tmp_path / "paths.csv"
    compound.addIntegrator(openmm.VerletIntegrator(0.001))
    compound.addIntegrator(create_seeded_integrator(model))
    simulation = create_simulation(model, integrator=compound)
    path.write_text("earlier\n")
    simulation.reporters.append(doob.PathReporter(path, 10, append=True))
    doob.DoobIntegrator.cast(compound.getIntegrator(1)).startPath()
    simulation.step(10)
    compound.setCurrentIntegrator(1)
    simulation.step(10)
    assert [line.split(",")[0] for line in path.read_text().splitlines()] == ["earlier", "20"]
