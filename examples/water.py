"""Trains on alanine dipeptide in TIP3P water with PME. Only the start structure is solvated."""

import openmm
import openmmdoob as doob
from openmm import app, unit
from openmmdoob.peptide import C5, C7AX, alanine_peptide

topology, start = alanine_peptide([C5])
_, end = alanine_peptide([C7AX])
force_field = app.ForceField("amber14-all.xml", "amber14/tip3p.xml")
modeller = app.Modeller(topology, [openmm.Vec3(*row) for row in start] * unit.nanometer)
modeller.addSolvent(force_field, padding=1.0)
system = force_field.createSystem(modeller.topology, app.PME, 0.9, app.HBonds)

model = doob.train(doob.Transition(system, modeller.topology, modeller.positions, end))
paths = doob.sample(model, 8, stride=10)
print(model, paths, sep="\n")
paths.export("in-water", "xtc", overwrite=True)
