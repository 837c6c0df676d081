"""Builds peptides from ideal bond lengths and angles, and given torsions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from openmm import app
from scipy.optimize import least_squares

from ..chemistry.topology import extract_subtopology
from ..core.errors import InputError
from ..core.units import Array
from .hydrogens import add_hydrogens
from .structure import Structure

# (φ, ψ) in degrees of alanine dipeptide's extended and axial conformers.
C5, C7AX = (-150.0, 160.0), (60.0, -45.0)

_PHENYL_Z_MATRIX = (
    "CG CB 151 114 a; CD1 CG 139 120 b; CD2 CG 139 120 b+180; CE1 CD1 139 120 +180; "
    "CE2 CD2 139 120 +180; CZ CE1 139 120 +0"
)
# A Z-matrix of the atoms beyond CB, by one- and three-letter code. Each row has the atom, its
# parent, the bond length in pm, the angle at the parent and the torsion in degrees. The torsion is
# the sum of an optional χ1 to χ4, written a to d, and an optional offset.
_SIDE_CHAIN_Z_MATRICES = {
    "G GLY": "",
    "A ALA": "HB1 CB 109 109.5 +60; HB2 CB 109 109.5 +180; HB3 CB 109 109.5 +300",
    "S SER": "OG CB 142 111 a",
    "C CYS": "SG CB 181 114 a",
    "V VAL": "CG1 CB 153 111 a; CG2 CB 153 111 a+122",
    "T THR": "OG1 CB 143 109 a; CG2 CB 153 111 a+240",
    "I ILE": "CG1 CB 153 110 a; CG2 CB 153 111 a+238; CD1 CG1 152 114 b",
    "L LEU": "CG CB 153 116 a; CD1 CG 152 111 b; CD2 CG 152 111 b+122",
    "P PRO": "CG CB 150 104 a; CD CG 151 105 b",
    "M MET": "CG CB 152 114 a; SD CG 181 113 b; CE SD 179 101 c",
    "D ASP": "CG CB 152 113 a; OD1 CG 125 119 b; OD2 CG 125 119 b+180",
    "N ASN": "CG CB 152 113 a; OD1 CG 123 121 b; ND2 CG 133 116 b+180",
    "E GLU": "CG CB 152 114 a; CD CG 152 113 b; OE1 CD 125 119 c; OE2 CD 125 119 c+180",
    "Q GLN": "CG CB 152 114 a; CD CG 152 113 b; OE1 CD 123 121 c; NE2 CD 133 116 c+180",
    "K LYS": "CG CB 152 114 a; CD CG 152 112 b; CE CD 152 112 c; NZ CE 149 112 d",
    "R ARG": "CG CB 152 114 a; CD CG 152 112 b; NE CD 146 112 c; CZ NE 133 124 d; "
    "NH1 CZ 133 120 +0; NH2 CZ 133 120 +180",
    "F PHE": _PHENYL_Z_MATRIX,
    "Y TYR": _PHENYL_Z_MATRIX + "; OH CZ 138 120 +180",
    "H HIS": "CG CB 150 114 a; ND1 CG 138 123 b; CD2 CG 136 131 b+180; CE1 ND1 132 109 +180; "
    "NE2 CD2 137 107 +180",
    "W TRP": "CG CB 150 114 a; CD1 CG 137 127 b; CD2 CG 143 127 b+180; NE1 CD1 138 110 +180; "
    "CE2 CD2 141 107 +180; CE3 CD2 140 134 +0; CZ2 CE2 140 122 +180; CZ3 CE3 139 119 +180; "
    "CH2 CZ2 137 118 +0",
}
_RESIDUE_NAMES = dict(key.split() for key in _SIDE_CHAIN_Z_MATRICES)
# The default χ1 to χ4 in degrees: by one-letter code, and for all other residues.
_DEFAULT_CHI_BY_CODE = {
    "P": (27, -35),
    "V": (175,),
    **dict.fromkeys("FYWH", (-65, 95)),
    **dict.fromkeys("DN", (-70, -30)),
}
_DEFAULT_CHI = (-62, 178, 180, 180)


@dataclass(frozen=True)
class RingClosureOptions:
    """The least-squares fit of φ and ψ that closes a cyclic peptide.

    Attributes:
        restraint_weight: the residual in nm per degree of deviation from the given torsions. It is
            small, so that closure takes precedence.
        proline_phi_factor: multiplies that weight for proline's φ, which its ring constrains.
        angle_scale: the characteristic deviation of a torsion, in degrees.
        max_gap: the largest coordinate error at the closure that is accepted, in nm.
    """

    restraint_weight: float = 2e-4
    proline_phi_factor: float = 30
    angle_scale: float = 30
    max_gap: float = 0.03


_RING_CLOSURE = RingClosureOptions()


def alanine_peptide(angles: Sequence[tuple[float, float]]) -> tuple[app.Topology, Array]:
    """Builds ACE, one L-alanine for each (φ, ψ) in degrees, and NME.

    Returns:
        The topology, and the positions (atoms, 3) in nm.
    """
    return _build_chain("A" * len(angles), angles, capped=True)


def build_peptide(
    sequence: str, angles: Sequence[Sequence[float]], capped: bool = False, cis: Sequence[int] = ()
) -> tuple[app.Topology, Array]:
    """Builds a chain of L-amino acids, protonated for pH 7. It is not minimised.

    Args:
        sequence: one-letter codes.
        angles: for each residue, φ, ψ and optionally χ1 to χ4, in degrees.
        capped: whether the termini are ACE and NME, instead of charged groups.
        cis: the zero-based indices of the residues whose preceding peptide bond is cis.

    Returns:
        The topology, and the positions (atoms, 3) in nm.
    """
    _check_sequence_and_angles(sequence, angles)
    return _add_missing_hydrogens(*_build_chain(sequence, angles, capped, cis))


def cyclic_peptide(sequence: str, angles: Sequence[Sequence[float]]) -> tuple[app.Topology, Array]:
    """Builds a head-to-tail cyclic peptide. Arguments and results are as in `build_peptide`.

    φ and ψ are adjusted by the smallest amounts that close the ring.
    """
    _check_sequence_and_angles(sequence, angles)
    options, residue_count = _RING_CLOSURE, len(sequence)
    initial_phi_psi = np.array([row[:2] for row in angles], float)
    factors = [(options.proline_phi_factor if code == "P" else 1, 1) for code in sequence]
    restraint_weights = options.restraint_weight * np.ravel(factors)

    def build_padded_chain(deviations: Array) -> tuple[app.Topology, Array]:
        """A linear chain, with copies of the last residue prepended and of the first appended."""
        phi_psi = initial_phi_psi + deviations.reshape(-1, 2)
        rows = [(*phi_psi[i], *angles[i][2:]) for i in (-1, *range(residue_count), 0)]
        return _build_chain(sequence[-1] + sequence + sequence[0], rows, capped=False)

    atoms = list(build_padded_chain(np.zeros(2 * residue_count))[0].atoms())
    atom_indices = {(atom.residue.index, atom.name): atom.index for atom in atoms}
    # The ring is closed when the first residue's backbone coincides with its copy.
    backbone = [atom_indices[1, name] for name in ("N", "CA", "C")]
    backbone_copy = [atom_indices[residue_count + 1, name] for name in ("N", "CA", "C")]

    def compute_residuals(deviations: Array) -> Array:
        positions = build_padded_chain(deviations)[1]
        gaps = positions[backbone] - positions[backbone_copy]
        return np.append(gaps, restraint_weights * deviations)

    fit = least_squares(compute_residuals, np.zeros(2 * residue_count), x_scale=options.angle_scale)
    if (gap := np.abs(fit.fun[: 3 * len(backbone)]).max()) > options.max_gap:
        raise InputError(
            f"cannot close the ring of {sequence!r} near the given angles: a gap of {gap:.3g} nm "
            f"remains, and the limit is {options.max_gap} nm"
        )
    padded_topology, positions = build_padded_chain(fit.x)
    ring_indices = [atom.index for atom in atoms if 0 < atom.residue.index <= residue_count]
    topology = extract_subtopology(padded_topology, ring_indices)
    ring_atoms = list(topology.atoms())
    last_carbon = ring_atoms[atom_indices[residue_count, "C"] - ring_indices[0]]
    topology.addBond(last_carbon, ring_atoms[0])
    return _add_missing_hydrogens(topology, positions[ring_indices])


def _check_sequence_and_angles(sequence: str, angles: Sequence[Sequence[float]]) -> None:
    if unknown_codes := set(sequence) - _RESIDUE_NAMES.keys():
        raise InputError(f"sequence has unknown amino acid codes: {sorted(unknown_codes)}")
    if not sequence or len(angles) != len(sequence) or min(map(len, angles)) < 2:
        raise InputError(
            f"angles must have one row (φ, ψ, ...) for each of {len(sequence)} residues"
        )


def _add_missing_hydrogens(topology: app.Topology, positions: Array) -> tuple[app.Topology, Array]:
    # OpenMM's default histidine tautomer depends on the conformation.
    variants = {
        residue: "HIE" if residue.name == "HIS" else None for residue in topology.residues()
    }
    structure = add_hydrogens(Structure(topology, positions), variants)
    return structure.topology, structure.positions


def _build_chain(
    sequence: str, angles: Sequence[Sequence[float]], capped: bool, cis: Sequence[int] = ()
) -> tuple[app.Topology, Array]:
    """Builds all heavy atoms, and the hydrogens of the backbone, the caps and alanine."""
    builder, psi = _ChainBuilder(), 180.0
    # The latest backbone positions. The initial ones define the coordinate frame.
    previous_n, ca, c = np.array([[0.1, 0.1, 0.0], [0.0, 0.0, 0.0], [0.152, 0.0, 0.0]])
    if capped:
        builder.add_residue("ACE")
        builder.add_methyl_group("CH3", previous_n, c, ca)
        builder.add_atom("C", c)
    for i, code in enumerate([*sequence, None]):  # None is the C terminus
        has_previous_residue = capped or i > 0
        omega = 0 if i in cis else 180
        n = _compute_position(previous_n, ca, c, 0.1335, 116, psi)
        if has_previous_residue:
            builder.add_atom("O", _compute_position(previous_n, ca, c, 0.123, 121, psi + 180))
        if code is None and not capped:
            builder.add_atom("OXT", n)
            break
        builder.add_residue(_RESIDUE_NAMES[code] if code else "NME")
        builder.add_atom("N", n)
        if code != "P" and has_previous_residue:
            builder.add_atom("H", _compute_position(ca, c, n, 0.101, 120, omega - 180))
        ca = _compute_position(ca, c, n, 0.145, 122, omega)
        if code is None:
            builder.add_methyl_group("C", c, n, ca)
            break
        phi, psi, *chi = angles[i]
        builder.add_atom("CA", ca)
        if code != "G":
            builder.add_atom("HA", _compute_position(c, n, ca, 0.109, 109, phi + 119))
            cb = _compute_position(c, n, ca, 0.153, 103 if code == "P" else 110, phi - 122)
            builder.add_side_chain(code, n, ca, cb, chi)
        previous_n, c = n, _compute_position(c, n, ca, 0.152, 111, phi)
        builder.add_atom("C", c)
    builder.topology.createStandardBonds()
    return builder.topology, np.array(builder.positions)


class _ChainBuilder:
    """Accumulates one chain. Atoms are appended to the latest residue."""

    def __init__(self) -> None:
        self.topology = app.Topology()
        self.positions: list[Array] = []
        self._chain = self.topology.addChain("A")

    def add_residue(self, name: str) -> None:
        self._residue = self.topology.addResidue(name, self._chain)

    def add_atom(self, name: str, position: Array) -> None:
        self.topology.addAtom(name, app.Element.getBySymbol(name[0]), self._residue)
        self.positions.append(position)

    def add_methyl_group(self, carbon_name: str, a: Array, b: Array, carbon: Array) -> None:
        """Adds the carbon, and three hydrogens with staggered torsions a-b-carbon-H."""
        self.add_atom(carbon_name, carbon)
        for name, torsion in (("H1", 60), ("H2", 180), ("H3", 300)):
            self.add_atom(name, _compute_position(a, b, carbon, 0.109, 109.5, torsion))

    def add_side_chain(self, code: str, n: Array, ca: Array, cb: Array, chi: list[float]) -> None:
        """Adds CB and the atoms of the Z-matrix. Angles that `chi` omits take their defaults."""
        self.add_atom("CB", cb)
        chi = [*chi, *_DEFAULT_CHI_BY_CODE.get(code, _DEFAULT_CHI)[len(chi) :]]
        chi_by_symbol = dict(zip("abcd", chi, strict=False)) | {"": 0}
        # By atom name, the positions of its grandparent, its parent and itself.
        reference_points = {"CB": (n, ca, cb)}
        for row in _SIDE_CHAIN_Z_MATRICES[f"{code} {_RESIDUE_NAMES[code]}"].split(";"):
            name, parent, length_pm, angle, torsion_expression = row.split()
            chi_symbol, _, offset = torsion_expression.partition("+")
            torsion = chi_by_symbol[chi_symbol] + float(offset or 0)
            a, b, c = reference_points[parent]
            position = _compute_position(a, b, c, int(length_pm) / 1000, float(angle), torsion)
            self.add_atom(name, position)
            reference_points[name] = b, c, position


def _compute_position(
    a: Array, b: Array, c: Array, length: float, angle: float, torsion: float
) -> Array:
    """The point d with bond length c-d in nm, and angle b-c-d and torsion a-b-c-d in degrees."""
    angle, torsion = np.radians([angle, torsion])
    axis = (c - b) / np.linalg.norm(c - b)
    normal = np.cross(b - a, axis)
    normal /= np.linalg.norm(normal)
    radial = np.cos(torsion) * np.cross(normal, axis) + np.sin(torsion) * normal
    return c + length * (np.sin(angle) * radial - np.cos(angle) * axis)
