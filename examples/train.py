"""Trains a model of alanine dipeptide's C5 to C7ax transition. Writes model.pt and start.pdb."""

import openmmdoob as doob
from openmm import app, unit
from openmmdoob.peptide import C5, C7AX, alanine_peptide

# To start from structure files, get the topology and the positions from doob.read_ends.
topology, start = alanine_peptide([C5])
_, end = alanine_peptide([C7AX])
system = app.ForceField("amber14-all.xml").createSystem(topology, constraints=app.HBonds)

model = doob.train(doob.Transition(system, topology, start, end, temperature=300 * unit.kelvin))
print(model)
model.save("model.pt")
app.PDBFile.writeFile(topology, start * unit.nanometer, "start.pdb")
