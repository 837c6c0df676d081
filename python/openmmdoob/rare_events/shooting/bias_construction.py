"""Selects the collective variables that change along the mean paths, and builds their bias."""

from dataclasses import dataclass

import networkx as nx
import numpy as np

from ...chemistry.molecule import find_heavy_torsions
from ...chemistry.topology import build_bond_graph
from ...core.geometry import compute_torsions
from ...core.units import Array
from ...engine.biases import (
    BiasPotential,
    CoordinateBias,
    DistanceBias,
    FourierBias,
    LengthBias,
    TorsionBias,
)
from ...engine.states import RMSDBall
from ...problem.base import TransitionProblem
from ..descriptors import Descriptors, find_candidate_torsions, select_largest


@dataclass(frozen=True)
class BiasOptions:
    """Which collective variables are biased, and over what range.

    Attributes:
        min_torsion_change: in radians. A torsion is biased if it rotates further than this.
        min_length_fraction: a length is biased if its change is this fraction of the largest.
        max_variable_count: the limit on biased variables.
        padding_fraction, padding_deviations: the range of a length extends past the mean paths by
            this fraction of their extent, or by this many thermal standard deviations if larger.
        restraint_strength: the energy in kT of a 90° rotation of a restrained torsion.
    """

    min_torsion_change: float = 0.9
    min_length_fraction: float = 0.3
    max_variable_count: int = 16
    padding_fraction: float = 0.3
    padding_deviations: float = 4.0
    restraint_strength: float = 3.0


_DEFAULT_OPTIONS = BiasOptions()


def create_bias(
    problem: TransitionProblem,
    mean_paths: Array,
    descriptors: Descriptors,
    options: BiasOptions = _DEFAULT_OPTIONS,
) -> BiasPotential:
    """The initial bias for `mean_paths` (channels, points, atoms, 3). Its adaptive terms are 0."""
    terms = _select_adaptive_terms(problem, mean_paths, descriptors, options)
    for term in terms:
        if isinstance(term, LengthBias):
            _fit_range(term, problem, mean_paths, options)
        term.mark_covered_bins(mean_paths)
    restraints = [TorsionBias(quartet) for quartet in _find_restrained_torsions(problem, terms)]
    for restraint in restraints:
        restraint.set_restraint(mean_paths, options.restraint_strength)
    return BiasPotential(problem.system, problem.dynamics.kt, terms, restraints)


def _select_adaptive_terms(
    problem: TransitionProblem, mean_paths: Array, descriptors: Descriptors, options: BiasOptions
) -> list[FourierBias]:
    """Terms on the torsions that rotate, and on lengths for any other motion."""
    quartets = find_candidate_torsions(problem)
    angles = np.unwrap(compute_torsions(mean_paths, quartets), axis=1)
    rotations = np.ptp(angles, axis=1).max(axis=0)
    torsion_count = min(options.max_variable_count, (rotations > options.min_torsion_change).sum())
    terms: list[FourierBias] = [
        TorsionBias(quartet)
        for quartet in select_largest(quartets, rotations, torsion_count).tolist()
    ]
    candidates = _find_candidate_lengths(problem, descriptors, include_intramolecular=not terms)
    changes = {term: np.ptp(term.compute_values(mean_paths)) for term in candidates}
    min_change = options.min_length_fraction * max([problem.endpoints.distance, *changes.values()])
    terms += [term for term, change in changes.items() if change >= min_change]
    return terms[: options.max_variable_count] or [max(changes, key=changes.__getitem__)]


def _find_candidate_lengths(
    problem: TransitionProblem, descriptors: Descriptors, include_intramolecular: bool
) -> list[LengthBias]:
    """At most one coordinate per molecule and axis, and one distance per pair of molecules."""
    molecules = nx.connected_components(build_bond_graph(problem.topology))
    molecule_indices = {atom: index for index, atoms in enumerate(molecules) for atom in atoms}
    candidates: dict[tuple[int | str, ...], LengthBias] = {}
    for coordinate_index in descriptors.coordinate_indices.tolist():
        atom, axis = divmod(coordinate_index, 3)
        candidates.setdefault((molecule_indices[atom], "xyz"[axis]), CoordinateBias(atom, axis))
    if problem.endpoints.molecule.is_floating:
        for pair in descriptors.pairs.tolist():
            first, second = sorted(molecule_indices[atom] for atom in pair)
            if first != second or include_intramolecular:
                candidates.setdefault((first, second), DistanceBias(pair))
    return list(candidates.values())


def _fit_range(
    term: LengthBias, problem: TransitionProblem, mean_paths: Array, options: BiasOptions
) -> None:
    values = term.compute_values(mean_paths)
    padding = max(
        options.padding_fraction * np.ptp(values),
        options.padding_deviations * term.compute_values(problem.initial_configurations).std(),
    )
    term.set_range(
        lower_bound=float(values.min() - padding),
        span=float(np.ptp(values) + 2 * padding),
        wall_distance=problem.endpoints.distance,  # larger than the radius of any RMSDBall
    )


def _find_restrained_torsions(
    problem: TransitionProblem, adaptive_terms: list[FourierBias]
) -> list[tuple[int, ...]]:
    """One torsion for each rotatable bond without an adaptive term, if both states are RMSDBalls.

    Such states constrain every bond, so unrestrained walkers would enter basins from which neither
    state is reachable.
    """
    if not all(isinstance(state, RMSDBall) for state in (problem.start_state, problem.end_state)):
        return []
    molecule = problem.endpoints.molecule
    excluded_quartets = [
        *(term.atoms for term in adaptive_terms if isinstance(term, TorsionBias)),
        *problem.endpoints.stereochemistry.amides,
    ]
    rotatable_bonds = set(map(frozenset, nx.bridges(build_bond_graph(problem.topology))))
    rotatable_bonds -= {frozenset(quartet[1:3]) for quartet in excluded_quartets}
    equivalent_atoms = {
        atom for symmetry in molecule.symmetries for atom in symmetry.permutations[0]
    }
    quartets_by_bond = {
        frozenset(quartet[1:3]): quartet
        for quartet in find_heavy_torsions(problem.topology, molecule)
        if equivalent_atoms.isdisjoint(quartet) and frozenset(quartet[1:3]) in rotatable_bonds
    }
    return list(quartets_by_bond.values())
