"""The parts of the plots and the report that differ between molecules and analytic potentials."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from matplotlib.axes import Axes

from ..core.geometry import compute_torsions
from ..core.units import Array
from ..problem.analytic import AnalyticProblem
from ..problem.base import TransitionProblem
from ..sampling.paths import PathEnsemble
from .contacts import CONTACT_OPTIONS, find_native_contacts
from .figures import compute_energy_grid
from .thermostat import list_temperature_warnings
from .torsions import describe_torsion, select_torsions
from .viewer import Animation, create_animation

_CONTOUR_GRID_SIZE = 120
_MAX_LISTED_RESIDUE_COUNT = 40


@dataclass(frozen=True, eq=False)
class Projection:
    """One collective variable, evaluated on the sampled paths and on the model's mean paths.

    Attributes:
        path_values: (paths, frames).
        mean_path_values: (channels, points).
        is_periodic: whether the variable is an angle in degrees.
    """

    label: str
    path_values: Array
    mean_path_values: Array
    is_periodic: bool = False


class ProblemView(ABC):
    """How one kind of transition problem is presented. `create_view` selects the subclass."""

    has_stereochemistry: ClassVar[bool]
    distance_label: ClassVar[str]
    density_caption: ClassVar[str]
    structure_heading: ClassVar[str]
    contact_caption: ClassVar[str]

    @abstractmethod
    def project_paths(self, positions: Array, mean_paths: Array) -> list[Projection]:
        """Evaluates the variables of the density plot on two arrays (paths, frames, atoms, 3)."""

    @abstractmethod
    def draw_potential(self, axes: Axes) -> None:
        """Adds energy contours to a density plot, if its two variables determine the energy."""

    @abstractmethod
    def find_native_contacts(self, endpoint: Array) -> Array:
        """(contacts, 2): the atom indices of the contacts in `endpoint` (atoms, 3)."""

    @abstractmethod
    def create_animation(self, paths: PathEnsemble) -> Animation | None:
        """One of `paths` for the 3D viewer, or None if there is no molecule."""

    @abstractmethod
    def list_warnings(self, paths: PathEnsemble) -> list[str]:
        """The diagnostics of `paths` that are specific to this kind of problem."""

    @abstractmethod
    def describe_system(self) -> dict[str, str]:
        """The first rows of the report's table of settings, by label."""


def create_view(problem: TransitionProblem) -> ProblemView:
    return AnalyticView(problem) if isinstance(problem, AnalyticProblem) else MolecularView(problem)


class AnalyticView(ProblemView):
    """Shows one particle in its Cartesian coordinates."""

    has_stereochemistry = False
    distance_label = "distance"
    density_caption = "Over the coordinates of the potential."
    structure_heading = "Distance from the endpoints"
    contact_caption = ""

    def __init__(self, problem: AnalyticProblem) -> None:
        self._problem = problem

    def project_paths(self, positions: Array, mean_paths: Array) -> list[Projection]:
        return [
            Projection(name, positions[..., 0, axis], mean_paths[..., 0, axis])
            for axis, name in enumerate("xyz"[: self._problem.dimensions])
        ]

    def draw_potential(self, axes: Axes) -> None:
        if self._problem.dimensions != 2:
            return
        x, y = np.meshgrid(
            np.linspace(*axes.get_xlim(), _CONTOUR_GRID_SIZE),
            np.linspace(*axes.get_ylim(), _CONTOUR_GRID_SIZE),
        )
        energies = compute_energy_grid(self._problem, x, y)
        min_level, max_level = np.nanquantile(energies, [0, 0.85])
        levels = np.unique(np.linspace(min_level, max_level, 14))
        axes.contour(x, y, energies, levels, colors="0.45", linewidths=0.5, linestyles="solid")

    def find_native_contacts(self, endpoint: Array) -> Array:
        return np.empty((0, 2), int)

    def create_animation(self, paths: PathEnsemble) -> None:
        return None

    def list_warnings(self, paths: PathEnsemble) -> list[str]:
        return []

    def describe_system(self) -> dict[str, str]:
        return {"potential": self._problem.expression}


class MolecularView(ProblemView):
    """Shows the solute in the torsions that change most, or else in its RMSDs."""

    has_stereochemistry = True
    distance_label = "heavy-atom RMSD (nm)"
    density_caption = "Over the collective variables that change most."
    structure_heading = "RMSD and native contacts"
    contact_caption = (
        f"A native contact is a pair of heavy atoms within {CONTACT_OPTIONS.cutoff} nm in an "
        f"endpoint. It is formed up to {CONTACT_OPTIONS.tolerance_factor} times its distance "
        "in that endpoint."
    )

    def __init__(self, problem: TransitionProblem) -> None:
        self._problem = problem

    def project_paths(self, positions: Array, mean_paths: Array) -> list[Projection]:
        problem = self._problem.solute_problem
        if torsions := select_torsions(problem, mean_paths[0]):
            path_angles = np.degrees(compute_torsions(positions, torsions))
            mean_angles = np.degrees(compute_torsions(mean_paths, torsions))
            labels = [f"{describe_torsion(problem, torsion)} (degrees)" for torsion in torsions]
            return [
                Projection(label, path_angles[..., i], mean_angles[..., i], is_periodic=True)
                for i, label in enumerate(labels)
            ]
        molecule = problem.endpoints.molecule
        return [
            Projection(
                f"RMSD from the {name} (nm)",
                molecule.compute_rmsd(positions, endpoint),
                molecule.compute_rmsd(mean_paths, endpoint),
            )
            for name, endpoint in (("start", problem.start), ("end", problem.end))
        ]

    def draw_potential(self, axes: Axes) -> None:
        pass

    def find_native_contacts(self, endpoint: Array) -> Array:
        return find_native_contacts(self._problem.solute_problem, endpoint)

    def create_animation(self, paths: PathEnsemble) -> Animation:
        return create_animation(paths)

    def list_warnings(self, paths: PathEnsemble) -> list[str]:
        return list_temperature_warnings(paths)

    def describe_system(self) -> dict[str, str]:
        problem = self._problem
        names = [residue.name for residue in problem.solute_problem.topology.residues()]
        sequence = " ".join(names[:_MAX_LISTED_RESIDUE_COUNT])
        if len(names) > _MAX_LISTED_RESIDUE_COUNT:
            sequence += " …"
        size = f"{len(problem.start):,} atoms"
        if problem.box is not None:
            size += f", among {problem.system.getNumParticles():,} in a periodic box"
        dynamics = "Langevin" if problem.order == 2 else "Brownian"
        thermostat = f"{problem.temperature:g} K, friction {problem.friction:g} /ps"
        return {"molecule": f"{sequence} ({size})", "dynamics": f"{dynamics} at {thermostat}"}
