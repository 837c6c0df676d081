"""Samples unbiased transition paths, their transition states and the rate. Run train.py first."""

import mdtraj
import numpy as np
import openmmdoob as doob

model = doob.load("model.pt")
paths = doob.sample(model, 200, kind="exact", stride=5)
print(paths)

transition_states = doob.transition_states(model, paths, shots=20)
frames = mdtraj.Trajectory(transition_states.positions, paths.to_mdtraj(0).topology)
phi = np.degrees(mdtraj.compute_phi(frames)[1])
print(f"{len(phi)} transition states lie at φ = {phi.mean():.0f} ± {phi.std():.0f}°")

print(doob.rate(model, relative_error=0.2, duration=10))
