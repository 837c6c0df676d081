"""The number of hydrogens on each heavy atom: stated by a file, required, or default at pH 7."""

from openmm import app

from ..chemistry.topology import describe_atom
from ..core.errors import InputError
from .metals import ALKALINE_EARTH_METALS, MetalSite
from .structure import Structure, is_heavy, is_hydrogen
from .templates import (
    CAP_HYDROGENS,
    PROTONATION_STATES,
    is_amino_acid,
    load_heavy_atom_templates,
    load_hydrogen_templates,
)

IMIDAZOLE_NITROGENS = ("ND1", "NE2")
# Hydrogen counts by residue name, atom name and formal charge, where they differ from pH 7's.
_CHARGED_STATES = {("CYS", "SG", -1): {"SG": 0}, ("TYR", "OH", -1): {"OH": 0}}
_CHARGED_STATES |= {("HIS", name, 1): {"ND1": 1, "NE2": 1} for name in IMIDAZOLE_NITROGENS}
# In nm. A shorter C-N bond is conjugated, as in an amide or a Schiff base.
_MIN_SINGLE_BOND_LENGTH = 0.14


def infer_hydrogen_counts(
    structure: Structure,
    protonation_names: dict[int, str],
    formal_charges: list[int],
    metal_sites: dict[int, MetalSite],
) -> dict[int, int]:
    """By atom index, the hydrogen counts that a file states or implies.

    The sources, in order of precedence: a residue's name, formal charges, the polar hydrogens of a
    residue that has no others, and coordination to a metal.
    """
    counts: dict[int, int] = {}
    for residue in structure.topology.residues():
        if residue.name not in load_hydrogen_templates() or residue.name == "HOH":
            continue
        atoms = {atom.name: atom for atom in residue.atoms() if is_heavy(atom)}
        present = {name: len(structure.get_hydrogens(atom)) for name, atom in atoms.items()}
        stated = _read_polar_hydrogens(residue, present)
        for name, atom in atoms.items():
            stated |= _CHARGED_STATES.get((residue.name, name, formal_charges[atom.index]), {})
        if protonation_name := protonation_names.get(residue.index):
            stated |= _read_protonation_name(protonation_name, atoms, present)
        for name, atom in atoms.items():
            site = metal_sites.get(atom.index)
            if site is None or (limit := _count_donor_hydrogens(structure, atom, site)) is None:
                continue
            if site.is_stated and stated.get(name, 0) > max(limit, present[name]):
                metal = structure.atoms[site.metal]
                source = f"the name {protonation_name}" if protonation_name else "a formal charge"
                raise InputError(
                    f"{describe_atom(atom)} is bonded to {describe_atom(metal)}, but {source} "
                    "protonates it. Change the protonation or the connection record"
                )
            stated.setdefault(name, max(limit, present[name]))
        counts |= {atoms[name].index: count for name, count in stated.items() if name in atoms}
    return counts


def _read_polar_hydrogens(residue: app.Residue, present: dict[str, int]) -> dict[str, int]:
    stated = {}
    if residue.name == "HIS" and any(present.get(name) for name in IMIDAZOLE_NITROGENS):
        stated = {name: present.get(name, 0) for name in IMIDAZOLE_NITROGENS}
    if not any(count for name, count in present.items() if name.startswith("C")):
        amines = (atom.name for atom in residue.atoms() if _is_amine(atom))
        stated |= {name: present[name] for name in amines if present[name] >= 2}
    return stated


def _read_protonation_name(
    protonation_name: str, atoms: dict[str, app.Atom], present: dict[str, int]
) -> dict[str, int]:
    state = PROTONATION_STATES[protonation_name]
    counts = {name: count for name, count in state.hydrogen_counts.items() if name in atoms}
    if state.residue_name in ("ASP", "GLU") and sum(present[name] for name in counts) == 1:
        return {name: present[name] for name in counts}  # either oxygen can carry the proton
    for name, count in counts.items():
        if present[name] > count:
            raise InputError(
                f"{describe_atom(atoms[name])} has {present[name]} hydrogens, but the residue name "
                f"{protonation_name} implies {count}. Rename the residue or remove its hydrogens"
            )
    return counts


def _count_donor_hydrogens(structure: Structure, atom: app.Atom, site: MetalSite) -> int | None:
    """The hydrogen count that leaves a lone pair for the metal, or None if any count does."""
    degree = len(structure.get_covalent_neighbors(atom))
    if _is_amine(atom) and not _count_substituents(structure, atom):
        return 3 - degree
    if atom.element.symbol == "S" or (atom.element.symbol == "N" and degree == 2):
        return 0
    is_phenol = (atom.residue.name, atom.name) == ("TYR", "OH")
    is_weak_lewis_acid = structure.atoms[site.metal].element.symbol in ALKALINE_EARTH_METALS
    return 0 if is_phenol and not is_weak_lewis_acid else None


def get_known_counts(structure: Structure) -> dict[int, int]:
    """By atom index: the present counts in complete residues, and the stated ones in the others."""
    counts = dict(structure.stated_hydrogens)
    for residue in structure.topology.residues():
        if not lacks_hydrogens(structure, residue):
            heavy_atoms = filter(is_heavy, residue.atoms())
            counts |= {atom.index: len(structure.get_hydrogens(atom)) for atom in heavy_atoms}
    return counts


def lacks_hydrogens(structure: Structure, residue: app.Residue) -> bool:
    """A nonstandard residue counts as complete if it has any hydrogen.

    So does one with heavy atoms that its name's template lacks, such as a ligand named UNK.
    """
    heavy_atoms, stated = list(filter(is_heavy, residue.atoms())), structure.stated_hydrogens
    template = load_heavy_atom_templates().get(residue.name, ())
    if residue.name not in load_hydrogen_templates() or any(
        atom.name not in template and atom.name not in CAP_HYDROGENS for atom in heavy_atoms
    ):
        is_stated = all(atom.index in stated for atom in heavy_atoms)
        return not is_stated and not any(map(is_hydrogen, residue.atoms()))
    return any(
        len(structure.get_hydrogens(atom))
        < (
            stated[atom.index]
            if atom.index in stated
            else _count_required_hydrogens(structure, atom)
        )
        for atom in heavy_atoms
    )


def _count_required_hydrogens(structure: Structure, atom: app.Atom) -> int:
    """The hydrogen count that an atom of a standard residue has at any pH."""
    default_count = count_default_hydrogens(structure, atom)
    if _is_amine(atom):
        return min(default_count, 3 - len(structure.get_covalent_neighbors(atom)))
    if atom.name in CAP_HYDROGENS:
        return default_count
    template = load_hydrogen_templates()[atom.residue.name].get(atom.name, [])
    return min(default_count, sum(hydrogen.is_required for hydrogen in template))


def count_default_hydrogens(structure: Structure, atom: app.Atom) -> int:
    """At pH 7, given the atom's bonds. It is 0 in a nonstandard residue."""
    neighbors = structure.get_covalent_neighbors(atom)
    if (atom.residue.name, atom.name) == ("NH2", "N"):  # its template is that of the bound cap
        return 3 - len(neighbors)
    if atom.name in CAP_HYDROGENS and is_amino_acid(atom.residue.name):
        return 3 - len(neighbors) if atom.name == "NT" else len(CAP_HYDROGENS[atom.name])
    template = load_hydrogen_templates().get(atom.residue.name, {}).get(atom.name, [])
    if not template:
        return 0
    substituent_count = _count_substituents(structure, atom)
    count = sum(hydrogen.is_default for hydrogen in template) - substituent_count
    if atom.element.symbol in "OS":
        count = min(count, 2 - len(neighbors))
    elif _is_amine(atom) and substituent_count:
        lengths = structure.compute_distances([(atom.index, other.index) for other in neighbors])
        is_acylated = any(
            other.element.symbol == "O"
            for neighbor in neighbors
            for other in structure.get_covalent_neighbors(neighbor)
        )
        if atom.name == "N" or is_acylated or lengths.min() < _MIN_SINGLE_BOND_LENGTH:
            count = 3 - len(neighbors)
    return max(count, 0)


def _count_substituents(structure: Structure, atom: app.Atom) -> int:
    """The heavy neighbors beyond those in the free residue. Each replaces a hydrogen."""
    template = load_heavy_atom_templates().get(atom.residue.name)
    degree = template.degree[atom.name] if template and atom.name in template else 0
    return max(0, len(structure.get_covalent_neighbors(atom)) - degree)


def _is_amine(atom: app.Atom) -> bool:
    """Whether `atom` would be an amine nitrogen in the free amino acid."""
    return atom.name in ("N", "NZ") and is_heavy(atom) and is_amino_acid(atom.residue.name)
