"""Oxidation states that the residue names of monatomic ions state.

OpenMM matches an ion to a template by its element alone.
"""

import openmm
from openmm import app

from ..chemistry.topology import describe_residue
from ..core.errors import InputError

# Names from the PDB's chemical component dictionary. Each of these elements has several there.
_CHARGES_BY_NAME = {
    **dict.fromkeys(("CU1", "AU", "TL"), 1),
    **dict.fromkeys(("FE2", "YB2"), 2),
    **dict.fromkeys(("3CO", "3NI", "AU3", "CU3", "EU3", "IR3", "MN3"), 3),
    "PT4": 4,
}
# amber14's water files have these templates, and another for each element.
_AMBER_TEMPLATES = frozenset(("CR", "EU", "EU3", "FE", "FE2", "SM"))


def choose_amber_templates(topology: app.Topology) -> dict[app.Residue, str]:
    """`residueTemplates` for the ions whose element alone is ambiguous in amber14."""
    return {r: r.name for r in topology.residues() if len(r) == 1 and r.name in _AMBER_TEMPLATES}


def check_ion_charges(topology: app.Topology, system: openmm.System) -> None:
    """Raises an InputError if an ion has another oxidation state. Scaled charges are accepted."""
    ions = [r for r in topology.residues() if len(r) == 1 and r.name in _CHARGES_BY_NAME]
    for force in system.getForces():
        for ion in ions if isinstance(force, openmm.NonbondedForce) else []:
            charge = force.getParticleParameters(next(ion.atoms()).index)[0]._value
            expected_charge = _CHARGES_BY_NAME[ion.name]
            if charge.is_integer() and charge != expected_charge:
                raise InputError(
                    f"{describe_residue(ion)} has charge {expected_charge:+} by its name, but "
                    f"the force field gives it {charge:+g}. Use a force field that has this ion, "
                    "or pass --system"
                )
