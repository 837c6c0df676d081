"""Matching a model's atoms to a System's particles, and rejecting a System that lacks them."""

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import create_butanoate, create_peptide
from hypothesis import given, settings
from hypothesis import strategies as st
from openmm import app, unit
from oracles import get_masses
from platforms import REFERENCE, create_seeded_integrator, run_steered_path


def match_atoms(system, model, **options):
    integrator = doob.DoobIntegrator(model, **options)
    context = REFERENCE.create_context(system, integrator)
    atoms = integrator.getAtoms()
    del context
    return atoms


def get_bond_force(system):
    return next(
        force for force in system.getForces() if isinstance(force, openmm.HarmonicBondForce)
    )


@settings(max_examples=15)
@given(
    hydrogen_mass=st.floats(1, 4.5),
    constraints=st.sampled_from([None, app.HBonds, app.AllBonds, app.HAngles]),
)
def test_accepts_repartitioned_masses_and_other_constraints(model, hydrogen_mass, constraints):
    system = create_peptide(hydrogenMass=hydrogen_mass * unit.amu, constraints=constraints).system
    assert match_atoms(system, model) == list(range(22))


def test_accepts_isotopes_scaled_masses_and_restraints(model):
    system = create_peptide().system
    for particle, mass in enumerate(get_masses(system)):
        system.setParticleMass(particle, 2.014 if mass < 2 else 1.5 * mass)
    get_bond_force(system).addBond(0, 18, 0.6, 1000)
    assert match_atoms(system, model) == list(range(22))


def test_finds_solute_after_other_molecules(model):
    longer_peptide, problem = create_peptide(residue_count=2), model.transition
    modeller = app.Modeller(longer_peptide.topology, longer_peptide.start * unit.nanometer)
    modeller.add(problem.topology, (problem.start + 3) * unit.nanometer)
    system = app.ForceField("amber14-all.xml").createSystem(
        modeller.topology, constraints=app.HBonds
    )
    integrator = create_seeded_integrator(model)
    positions = np.vstack([longer_peptide.start, problem.start + 3])
    context = run_steered_path(system, integrator, positions)
    assert integrator.getAtoms() == list(range(32, 54)) and integrator.isInEndState()
    del context


def test_atoms_argument_maps_a_permuted_atom_order(flexible_model):
    problem, topology = flexible_model.transition, app.Topology()
    chain, order, atom_map = topology.addChain(), [], {}
    for residue in problem.topology.residues():
        new_residue = topology.addResidue(residue.name, chain)
        for atom in reversed(list(residue.atoms())):
            atom_map[atom] = topology.addAtom(atom.name, atom.element, new_residue)
            order.append(atom.index)
    for a, b in problem.topology.bonds():
        topology.addBond(atom_map[a], atom_map[b])
    system = app.ForceField("amber14-all.xml").createSystem(topology)
    with pytest.raises(openmm.OpenMMException, match=r"atoms=..."):
        match_atoms(system, flexible_model)
    integrator = create_seeded_integrator(flexible_model, atoms=np.argsort(order))
    context = run_steered_path(system, integrator, problem.start[order])
    assert integrator.isInEndState()
    del context


@pytest.mark.parametrize("hydrogen_mass", [None, 4 * unit.amu])
def test_error_names_mismatched_element(model, hydrogen_mass):
    system = create_peptide(hydrogenMass=hydrogen_mass).system
    system.setParticleMass(10, system.getParticleMass(10) + (28.085 - 12.011) * unit.amu)
    message = "atom CB of ALA 2 .* is C in the model, but particle 10 has the mass of Si"
    with pytest.raises(openmm.OpenMMException, match=message):
        match_atoms(system, model)


def test_error_names_missing_or_extra_bond(model):
    system = create_peptide().system
    bonds = get_bond_force(system)
    for i in range(bonds.getNumBonds()):
        if set(bonds.getBondParameters(i)[:2]) == {8, 14}:
            bonds.setBondParameters(i, 10, 14, 0.15, 2e5)
    with pytest.raises(
        openmm.OpenMMException, match=r"model bonds atom CA of ALA 2 .* to atom C of"
    ):
        match_atoms(system, model)
    system = create_peptide().system
    get_bond_force(system).addBond(0, 18, 0.15, 2e5)
    with pytest.raises(
        openmm.OpenMMException, match=r"System bonds atom CH3 of ACE 1 .* to atom C of"
    ):
        match_atoms(system, model)


def test_rejects_different_molecule(model):
    with pytest.raises(openmm.OpenMMException, match="does not match the System"):
        match_atoms(create_peptide(residue_count=2).system, model)
    with pytest.raises(openmm.OpenMMException, match="22 atoms, but the System has only 6"):
        match_atoms(create_butanoate().system, model)


def test_rejects_massless_guided_atom(model):
    system = create_peptide().system
    system.setParticleMass(8, 0)
    with pytest.raises(openmm.OpenMMException, match=r"controls atom CA of ALA 2 .* no mass"):
        match_atoms(system, model)


def test_matches_training_system_despite_inconsistent_topology():
    system, topology, start, end = create_butanoate()
    mismatched_topology = app.Topology()
    residue = mismatched_topology.addResidue('<é & "M">', mismatched_topology.addChain())
    atoms = [
        mismatched_topology.addAtom(atom.name, app.element.sulfur, residue)
        for atom in topology.atoms()
    ]
    mismatched_topology.addBond(atoms[0], atoms[5])
    model = doob.train(doob.Transition(system, mismatched_topology, start, end, duration=1))
    assert match_atoms(system, model) == list(range(6))
    system.setParticleMass(0, 14.007)
    with pytest.raises(openmm.OpenMMException, match='atom O0 of <é & "M"> 1'):
        match_atoms(system, model)


@pytest.mark.parametrize(
    ("atoms", "message"),
    [
        (range(21), "21 entries"),
        ([0] * 22, "for 1 particles"),
        (range(-1, 21), "index"),
        (5, "list"),
    ],
)
def test_rejects_invalid_atoms_argument(model, atoms, message):
    with pytest.raises(doob.InputError, match=message):
        doob.DoobIntegrator(model, atoms)


def test_rejects_particle_index_out_of_range(model):
    with pytest.raises(openmm.OpenMMException, match="contains particle 22"):
        match_atoms(model.transition.system, model, atoms=range(1, 23))
