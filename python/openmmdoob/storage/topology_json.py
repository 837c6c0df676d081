"""Converts a Topology to and from JSON values."""

from typing import Any

from openmm import app

from ..chemistry.periodic_images import get_box, set_box


def serialize_topology(topology: app.Topology) -> dict[str, Any]:
    box = get_box(topology)
    return {
        "chains": [chain.id for chain in topology.chains()],
        "residues": [
            (residue.name, residue.chain.index, residue.id, residue.insertionCode)
            for residue in topology.residues()
        ],
        "atoms": [
            (atom.name, atom.element and atom.element.symbol, atom.residue.index, atom.id)
            for atom in topology.atoms()
        ],
        "bonds": [(first.index, second.index) for first, second in topology.bonds()],
        "box": None if box is None else box.tolist(),
    }


def deserialize_topology(data: dict[str, Any]) -> app.Topology:
    topology = app.Topology()
    chains = [topology.addChain(chain_id) for chain_id in data["chains"]]
    residues = [
        topology.addResidue(name, chains[chain_index], residue_id, insertion_code)
        for name, chain_index, residue_id, insertion_code in data["residues"]
    ]
    atoms = []
    for name, symbol, residue_index, atom_id in data["atoms"]:
        element = symbol and app.Element.getBySymbol(symbol)
        atoms.append(topology.addAtom(name, element, residues[residue_index], atom_id))
    for i, j in data["bonds"]:
        topology.addBond(atoms[i], atoms[j])
    set_box(topology, data["box"])
    return topology
