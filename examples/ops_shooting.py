"""Runs one-way shooting in OpenPathSampling, with an exact path as the initial trajectory.

OpenPathSampling requires NumPy 1 and Python 3.12 or earlier, so this script runs in a separate
environment and does not import openmmdoob:

    doob demo
    doob sample doob-demo/model.pt --kind exact --paths 10 --stride 1 --out exact
    doob export exact --format dcd --out exact
    pip install openpathsampling six openmm    # in the separate environment
    python examples/ops_shooting.py doob-demo/model.pt exact
"""

import json
import sys
import zipfile
from pathlib import Path

import mdtraj
import numpy as np
import openmm
import openpathsampling as ops
from openpathsampling.engines import openmm as ops_openmm

STEPS_PER_FRAME = 10
MOVE_COUNT = 20

model_file, run_directory = map(Path, sys.argv[1:])
settings = json.loads((run_directory / "manifest.json").read_text())
with zipfile.ZipFile(model_file) as archive:
    (entry,) = (name for name in archive.namelist() if name.endswith("extra/system.xml"))
    system = openmm.XmlSerializer.deserialize(archive.read(entry).decode())

# LangevinMiddle's velocities lag by half a step, so they are backward differences of the positions.
path = mdtraj.load(run_directory / "exact_0000.dcd", top=run_directory / "topology.pdb")
path.unitcell_vectors = np.tile(10 * np.eye(3), (len(path), 1, 1))  # required by OpenPathSampling
velocities = np.diff(path.xyz, axis=0) / settings["step_size"]
initial_trajectory = ops_openmm.tools.trajectory_from_mdtraj(
    path[STEPS_PER_FRAME::STEPS_PER_FRAME],
    velocities=velocities[STEPS_PER_FRAME - 1 :: STEPS_PER_FRAME],
)

integrator = openmm.LangevinMiddleIntegrator(
    settings["temperature"], settings["friction"], settings["step_size"]
)
engine = ops_openmm.Engine(
    initial_trajectory[0].topology,
    system,
    integrator,
    options={"n_steps_per_frame": STEPS_PER_FRAME},
)
engine.initialize("Reference")

phi = ops.MDTrajFunctionCV(
    "phi", mdtraj.compute_dihedrals, engine.topology, indices=[[4, 6, 8, 14]]
)
start_state, end_state = (
    ops.PeriodicCVDefinedVolume(phi, *np.radians(angles), -np.pi, np.pi)
    for angles in ((-180, -70), (25, 110))
)
scheme = ops.OneWayShootingMoveScheme(ops.TPSNetwork(start_state, end_state), engine=engine)
initial_samples = scheme.initial_conditions_from_trajectories(initial_trajectory)
scheme.assert_initial_conditions(initial_samples)

sampler = ops.PathSampling(storage=None, move_scheme=scheme, sample_set=initial_samples)
sampler.allow_refresh, sampler.output_stream = False, sys.stderr
sampler.run(MOVE_COUNT)
final_frames = sampler.sample_set[0].trajectory
new_frames = set(final_frames) - set(initial_samples[0].trajectory)
print(f"After {MOVE_COUNT} moves, {len(new_frames)} of {len(final_frames)} frames are new")
