"""Runs 64 unbiased replicas of alanine dipeptide in one batch. It requires no trained model."""

import mdtraj
import numpy as np
import openmmdoob as doob
from openmm import app
from openmmdoob.peptide import C5, alanine_peptide

topology, start = alanine_peptide([C5])
system = app.ForceField("amber14-all.xml").createSystem(topology, constraints=app.HBonds)

# Equilibrate for 5 ps at high friction. Each replica has independent velocities and noise.
equilibration = doob.simulate_batch(system, np.tile(start, (64, 1, 1)), 2500, friction=10)
positions, velocities = equilibration.positions[:, -1], equilibration.velocities[:, -1]
batch = doob.simulate_batch(system, positions, 5000, stride=100, velocities=velocities)
print(batch)
print(f"Mean temperature: {batch.temperatures.mean():.0f} K")

last_frames = mdtraj.Trajectory(batch.positions[:, -1], mdtraj.Topology.from_openmm(topology))
phi = np.degrees(mdtraj.compute_phi(last_frames)[1])
print(f"Median final φ: {np.median(phi):.0f}°")
