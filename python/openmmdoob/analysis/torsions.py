"""Selects and names the torsions over which a molecule's paths are plotted."""

from dataclasses import dataclass

import numpy as np

from ..chemistry.molecule import find_heavy_torsions
from ..core.geometry import compute_torsions
from ..core.units import Array
from ..problem.base import TransitionProblem

# Four atom indices.
Torsion = tuple[int, ...]

# By atom names.
_TORSION_SYMBOLS = {
    ("C", "N", "CA", "C"): "φ",
    ("N", "CA", "C", "N"): "ψ",
    ("CA", "C", "N", "CA"): "ω",
    ("CH3", "C", "N", "CA"): "ω",
    **{("N", "CA", "CB", name): "χ1" for name in ("CG", "CG1", "OG", "OG1", "SG")},
    **{("CA", "CB", "CG", name): "χ2" for name in ("CD", "CD1", "OD1", "ND1", "SD")},
}


@dataclass(frozen=True)
class TorsionSelectionOptions:
    """Thresholds, in radians, on the range of a torsion along a path.

    Attributes:
        min_range: if no torsion changes this much, torsions do not describe the transition.
        large_range: `max_count` torsions are selected if that many exceed it, and otherwise two.
        max_count: four torsions fill two panels.
    """

    min_range: float = 0.3
    large_range: float = 1.2
    max_count: int = 4


_OPTIONS = TorsionSelectionOptions()


def select_torsions(problem: TransitionProblem, path: Array) -> list[Torsion]:
    """The torsions with the largest ranges along `path` (frames, atoms, 3), in atom order."""
    torsions = _list_torsions(problem)
    if not torsions:
        return []
    ranges = np.ptp(np.unwrap(compute_torsions(path, torsions), axis=0), axis=0)
    if ranges.max() < _OPTIONS.min_range:
        return []
    large_count = (ranges > _OPTIONS.large_range).sum()
    count = _OPTIONS.max_count if large_count >= _OPTIONS.max_count else 2
    selected = [torsions[i] for i in np.argsort(-ranges)[:count]]
    return sorted(selected, key=lambda torsion: min(torsion[1:3]))


def describe_torsion(problem: TransitionProblem, torsion: Torsion) -> str:
    """For example, "φ of ALA 2". A torsion without a standard symbol lists its atom names."""
    atoms = list(problem.topology.atoms())
    names = tuple(atoms[i].name for i in torsion)
    residue = atoms[torsion[2]].residue
    return f"{_TORSION_SYMBOLS.get(names, '-'.join(names))} of {residue.name} {residue.id}"


def _list_torsions(problem: TransitionProblem) -> list[Torsion]:
    """One heavy-atom torsion per central bond, preferring one that has a standard symbol."""
    atoms = list(problem.topology.atoms())
    torsion_by_bond: dict[frozenset[int], Torsion] = {}
    for forward in find_heavy_torsions(problem.topology, problem.endpoints.molecule):
        for torsion in (forward, forward[::-1]):
            bond = frozenset(torsion[1:3])
            has_symbol = tuple(atoms[i].name for i in torsion) in _TORSION_SYMBOLS
            if has_symbol or bond not in torsion_by_bond:
                torsion_by_bond[bond] = torsion
    return list(torsion_by_bond.values())
