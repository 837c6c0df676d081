"""Defines a custom control as a torch module. It requires no trained model.

A moving restraint steers alanine dipeptide's φ from C5 to C7ax. The integrator applies it as a
control, so reported energies exclude it and the path has an exact log weight.
"""

import math
import sys

import openmmdoob as doob
import torch
from openmm import app, unit
from openmmdoob.peptide import C5, alanine_peptide


class MovingPhiRestraint(torch.nn.Module):
    def forward(self, positions: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
        """Returns kJ/mol, for `positions` (atoms, 3) in nm and `time` in ps since startPath()."""
        b1, b2, b3 = torch.diff(positions[[4, 6, 8, 14]], dim=0).unbind()
        n1, n2 = torch.linalg.cross(b1, b2), torch.linalg.cross(b2, b3)
        phi = torch.atan2(torch.linalg.norm(b2) * b1.dot(n2), n1.dot(n2))
        target = math.radians(-150) + math.radians(210) * torch.clamp(time / 1.5, max=1)
        return -150 * torch.cos(phi - target)


topology, start = alanine_peptide([C5])
system = app.ForceField("amber14-all.xml").createSystem(topology, constraints=app.HBonds)
integrator = doob.DoobIntegrator.withoutModel(
    300 * unit.kelvin, 5 / unit.picosecond, 2 * unit.femtosecond, duration=2 * unit.picosecond
)
integrator.setRandomNumberSeed(1)
doob.add_torch_force(system, integrator, MovingPhiRestraint())

simulation = app.Simulation(topology, system, integrator)
simulation.context.setPositions(start)
simulation.minimizeEnergy()
simulation.step(1000)
simulation.reporters.append(doob.PathReporter(sys.stdout, 200))
integrator.startPath()
simulation.step(integrator.getPathSteps())
