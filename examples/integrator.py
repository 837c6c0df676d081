"""Uses DoobIntegrator in a standard OpenMM script. Run train.py first. Writes path.dcd."""

import openmmdoob as doob
from openmm import app, unit

pdb = app.PDBFile("start.pdb")
system = app.ForceField("amber14-all.xml").createSystem(pdb.topology, constraints=app.HBonds)
integrator = doob.DoobIntegrator("model.pt")  # replaces LangevinMiddleIntegrator
integrator.setRandomNumberSeed(1)
simulation = app.Simulation(pdb.topology, system, integrator)
simulation.context.setPositions(pdb.positions)
simulation.minimizeEnergy()
simulation.context.setVelocitiesToTemperature(300 * unit.kelvin, 1)
simulation.step(5000)  # unbiased dynamics

simulation.reporters.append(app.DCDReporter("path.dcd", 5))
integrator.startPath()  # enables the control force
simulation.step(integrator.getPathSteps())
print(f"Reached the end state: {integrator.isInEndState()}")
print(f"Control cost: {integrator.getControlCost():.0f} nats")
