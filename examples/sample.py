"""Samples a batch of guided paths and analyzes them with mdtraj. Run train.py first."""

import mdtraj
import numpy as np
import openmmdoob as doob

paths = doob.sample(doob.load("model.pt"), 1000, stride=5)
print(paths)

crossing_psi = []
for index in np.flatnonzero(paths.reached)[:100]:
    trajectory = paths.to_mdtraj(index)
    phi = mdtraj.compute_phi(trajectory)[1][:, 0]
    psi = mdtraj.compute_psi(trajectory)[1][:, 0]
    crossing_psi.append(np.degrees(psi[np.abs(phi).argmin()]))
print(f"Guided paths cross φ = 0° at ψ = {np.mean(crossing_psi):.0f} ± {np.std(crossing_psi):.0f}°")
