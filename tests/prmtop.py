"""Writes a System with Amber's energy terms as a prmtop file, for OpenMM to read."""

import numpy as np
import openmm


def write_prmtop(path, system, topology, radii=None, radius_set=None):
    """One pair of atom types deviates from the combining rule, as with an NBFIX.

    `radii` are the Born radii in Å, and `radius_set` is their description.
    """
    forces = {type(force): force for force in system.getForces()}
    atoms, residues = list(topology.atoms()), list(topology.residues())
    nonbonded = forces[openmm.NonbondedForce]
    bonds = _read_terms(forces[openmm.HarmonicBondForce], "Bond")
    angles = _read_terms(forces[openmm.HarmonicAngleForce], "Angle")
    torsions = _read_terms(forces[openmm.PeriodicTorsionForce], "Torsion")
    particles = np.array(_read_terms(nonbonded, "Particle"))
    exceptions = _read_terms(nonbonded, "Exception")

    atom_types, type_indices = np.unique(particles[:, 1:], axis=0, return_inverse=True)
    first, second = np.tril_indices(len(atom_types))
    sigma = 5 * (atom_types[first, 0] + atom_types[second, 0])
    four_epsilon = 4 * np.sqrt(atom_types[first, 1] * atom_types[second, 1]) / 4.184
    four_epsilon[1] *= 1.3
    pair_indices = np.zeros((len(atom_types),) * 2, int)
    pair_indices[first, second] = pair_indices[second, first] = 1 + np.arange(len(first))

    # A negative third index marks a torsion that adds no 1-4 interaction, so it must not be 0.
    pending_pairs = {frozenset(row[:2]) for row in exceptions if row[2] or row[4]}
    for row in torsions:
        row[:4] = row[:4] if row[2] else row[3::-1]
        outer_pair = frozenset((row[0], row[3]))
        row[2] *= 1 if outer_pair in pending_pairs else -1
        pending_pairs.discard(outer_pair)
    exclusions = [
        [max(row[:2]) + 1 for row in exceptions if min(row[:2]) == atom.index] or [0]
        for atom in atoms
    ]
    term_counts = [len(bonds), len(angles), len(torsions)]
    pointers = [len(atoms), len(atom_types), 0, len(bonds), 0, len(angles), 0, len(torsions), 0, 0]
    pointers += [sum(map(len, exclusions)), len(residues), *term_counts, *term_counts] + [0] * 13

    sections = {
        "POINTERS": pointers,
        "ATOM_NAME": [atom.name for atom in atoms],
        "AMBER_ATOM_TYPE": [atom.element.symbol for atom in atoms],
        "ATOMIC_NUMBER": [atom.element.atomic_number for atom in atoms],
        "CHARGE": _get_column(particles, 0, 18.2223),
        "MASS": [atom.element.mass._value for atom in atoms],
        "ATOM_TYPE_INDEX": (type_indices.ravel() + 1).tolist(),
        "NUMBER_EXCLUDED_ATOMS": list(map(len, exclusions)),
        "EXCLUDED_ATOMS_LIST": [number for row in exclusions for number in row],
        "NONBONDED_PARM_INDEX": pair_indices.ravel().tolist(),
        "RESIDUE_LABEL": [residue.name for residue in residues],
        "RESIDUE_POINTER": [next(residue.atoms()).index + 1 for residue in residues],
        "BOND_FORCE_CONSTANT": _get_column(bonds, 3, 1 / 836.8),
        "BOND_EQUIL_VALUE": _get_column(bonds, 2, 10),
        "ANGLE_FORCE_CONSTANT": _get_column(angles, 4, 1 / 8.368),
        "ANGLE_EQUIL_VALUE": _get_column(angles, 3),
        "DIHEDRAL_FORCE_CONSTANT": _get_column(torsions, 6, 1 / 4.184),
        "DIHEDRAL_PERIODICITY": _get_column(torsions, 4),
        "DIHEDRAL_PHASE": _get_column(torsions, 5),
        "LENNARD_JONES_ACOEF": (four_epsilon * sigma**12).tolist(),
        "LENNARD_JONES_BCOEF": (four_epsilon * sigma**6).tolist(),
        "RADII": radii or [1.2 if atom.element.symbol == "H" else 1.55 for atom in atoms],
        "SCREEN": [0.8] * len(atoms),
        "HBOND_ACOEF": [],
        "HBOND_BCOEF": [],
        **{f"{name}_INC_HYDROGEN": [] for name in ("BONDS", "ANGLES", "DIHEDRALS")},
        "BONDS_WITHOUT_HYDROGEN": _encode_terms(bonds, 2),
        "ANGLES_WITHOUT_HYDROGEN": _encode_terms(angles, 3),
        "DIHEDRALS_WITHOUT_HYDROGEN": _encode_terms(torsions, 4),
    }
    formats = {int: ("1I8", "8d"), float: ("1E16.8", "16.8E"), str: ("1a4", "4s")}
    lines = ["%VERSION  VERSION_STAMP = V0001.000  DATE = 01/01/00"]
    for flag, values in sections.items():
        fortran_format, format_spec = formats[type(values[0]) if values else int]
        lines += [
            f"%FLAG {flag}",
            f"%FORMAT({fortran_format})",
            *(format(value, format_spec) for value in values),
        ]
    if radius_set:
        lines += ["%FLAG RADIUS_SET", "%FORMAT(1a80)", radius_set]
    path.write_text("\n".join(lines) + "\n")


def _read_terms(force, term_name):
    """The parameters of each term, such as each "Bond", without units."""
    get_parameters = getattr(force, f"get{term_name}Parameters")
    term_count = getattr(force, f"getNum{term_name}s")()
    return [
        [getattr(value, "_value", value) for value in get_parameters(i)] for i in range(term_count)
    ]


def _encode_terms(terms, atom_count):
    """For each term, its atoms' offsets in the coordinate array, and its one-based type number."""
    return [
        value
        for type_number, row in enumerate(terms, 1)
        for value in (*(3 * i for i in row[:atom_count]), type_number)
    ]


def _get_column(rows, index, scale=1.0):
    return [float(row[index] * scale) for row in rows]
