"""The masses and bonds by which an integrator identifies a model's atoms in another System."""

from dataclasses import dataclass

import openmm
from openmm import app

from ..chemistry.topology import extract_subtopology
from ..core.native import native
from ..potentials.system_properties import read_masses


@dataclass(frozen=True)
class MoleculeIdentity:
    """The field names are keys of the model file format.

    Attributes:
        masses: of each atom, in Da.
        bonds: sorted pairs of atom indices.
    """

    masses: list[float]
    bonds: list[list[int]]


def create_identity(system: openmm.System, topology: app.Topology) -> MoleculeIdentity:
    """Where `topology` and `system` disagree on a bond, `system` takes precedence."""
    bonds = {tuple(sorted((a.index, b.index))) for a, b in topology.bonds()}
    flat_differences = native.integrator.find_bond_differences(sorted(bonds), system)
    bonds ^= set(zip(flat_differences[::2], flat_differences[1::2], strict=True))
    return MoleculeIdentity(read_masses(system).tolist(), sorted(map(list, bonds)))


def add_system_bonds(topology: app.Topology, system: openmm.System) -> app.Topology:
    """Returns `topology`, or a copy in which residues without bonds have those of `system`.

    A ligand without CONECT records is such a residue.
    """
    bonded_residues = {a.residue for a, b in topology.bonds() if a.residue is b.residue}
    unbonded_atoms = {
        atom.index
        for residue in topology.residues()
        if len(residue) > 1 and residue not in bonded_residues
        for atom in residue.atoms()
    }
    if not unbonded_atoms:
        return topology
    result = extract_subtopology(topology, range(topology.getNumAtoms()))
    result.setPeriodicBoxVectors(topology.getPeriodicBoxVectors())
    atoms = list(result.atoms())
    for i, j in create_identity(system, topology).bonds:
        # Rigid water has a constraint between its hydrogens, which is not a bond.
        is_hydrogen_pair = {atoms[i].element, atoms[j].element} == {app.element.hydrogen}
        if {i, j} <= unbonded_atoms and not is_hydrogen_pair:
            result.addBond(atoms[i], atoms[j])
    return result
