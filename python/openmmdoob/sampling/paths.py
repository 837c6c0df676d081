"""An ensemble of sampled paths, in memory or in a run directory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core.units import Array
from ..core.validation import validate_integer
from ..model.model import PathModel
from ..problem.base import TransitionProblem
from .metrics import Metrics
from .summary import create_summary, format_summary
from .totals import Totals

# The columns that need force evaluations.
ENERGY_COLUMNS = ("energies", "max_energy", "log_likelihoods")

# Maps a column's name to that column, and to any others that are loaded with it.
ColumnLoader = Callable[[str], dict[str, Array]]


class _LazyColumn:
    """A descriptor for an array with one row per path, which is loaded on first access."""

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, paths: "PathEnsemble | None", _: type) -> Array:
        if paths is None:
            raise AttributeError(self._name)
        if self._name not in paths._columns:
            paths._columns.update(paths._load_columns(self._name))
        return paths._columns[self._name]


@dataclass(frozen=True, eq=False, repr=False)
class PathEnsemble:
    """Paths in nm, ps, K and kJ/mol. Arrays have shape (paths,) unless another is given.

    Gaussian paths evaluate no force until `energies`, `max_energy`, `log_likelihoods` or `metrics`
    is first read.

    Attributes:
        settings: the kind, the number of paths, the seed and the other settings of the request.
        times: (frames,), from 0 to the duration.
        numbers: each path's index among the requested paths. There are gaps if the run is
            unfinished, or if exact paths exhausted their evaluation budget.
        positions: (paths, frames, atoms, 3) or (paths, frames, dimensions). A path is NaN from the
            frame at which it diverged. In a periodic box, molecules are whole and unwrapped, and
            Gaussian paths have only the solute. A run directory reads only the indexed shards.
        energies: (paths, frames), the potential energy.
        temperatures: (paths, frames), the kinetic temperature; NaN in Brownian dynamics.
        max_energy: the maximum potential energy over all steps, including those between frames.
        reached: whether the last frame is in the end state, and the path is not faulty.
        faulty: whether a steered path ends with a stereocentre inverted or a peptide bond
            isomerised, relative to the end structure. Exact paths are not checked.
        blew_up: whether the integration diverged to infinity or NaN. Other paths are unaffected.
        channels: the channel that each path followed; for an exact path, the nearest one.
        log_weights: the Girsanov log weight of a guided path: the log ratio of its probability
            without the control to that with it.
        costs: the control cost in nats, which has the same mean as -log_weights. The two are NaN
            for Gaussian paths, and 0 for exact paths.
        log_likelihoods: -U(x₀)/kT plus the log transition densities of all steps under unbiased
            dynamics. It is NaN with constraints, and for a molecule's exact paths.
    """

    model: PathModel
    transition: TransitionProblem
    settings: dict[str, Any]
    numbers: Array
    _totals: Totals
    _load_columns: ColumnLoader
    _columns: dict[str, Any] = field(default_factory=dict)
    # Views of the columns in a run directory, which `read_rows` indexes without loading them.
    _sharded_columns: dict[str, Any] = field(default_factory=dict)

    positions = _LazyColumn()
    energies = _LazyColumn()
    temperatures = _LazyColumn()
    max_energy = _LazyColumn()
    reached = _LazyColumn()
    faulty = _LazyColumn()
    blew_up = _LazyColumn()
    channels = _LazyColumn()
    log_weights = _LazyColumn()
    costs = _LazyColumn()
    log_likelihoods = _LazyColumn()

    @property
    def kind(self) -> str:
        """One of "guided", "gaussian" and "exact". Only exact paths are unbiased."""
        return self.settings["kind"]

    @property
    def times(self) -> Array:
        return self.transition.step_size * self.transition.get_frame_steps(self.settings["stride"])

    @property
    def complete(self) -> bool:
        """Whether every requested path is present."""
        return len(self) == self.settings["paths"]

    @property
    def is_interrupted(self) -> bool:
        """Whether shards are missing, so that resuming the run can add paths."""
        return len(self) + self._totals.missing_path_count < self.settings["paths"]

    @property
    def force_evaluations(self) -> int:
        return self._totals.force_evaluations

    @property
    def weights(self) -> Array:
        """(paths,): the normalised statistical weights, which are uniform for every kind."""
        return np.full(len(self), 1 / len(self))

    @property
    def effective_paths(self) -> float:
        """The effective sample size. It is below `len(self)` if exact paths are correlated."""
        return self._totals.effective_sample_size

    @property
    def doubt(self) -> str | None:
        """The reason that exact paths have not converged, or None."""
        return self._totals.convergence_warning

    @property
    def converged(self) -> bool:
        """Whether these are exact paths that passed the convergence checks."""
        return self.kind == "exact" and self.doubt is None

    @property
    def metrics(self) -> Metrics:
        evaluation_count = self.model.force_evaluations + self.force_evaluations
        return Metrics.from_arrays(evaluation_count, self.max_energy, self.log_likelihoods)

    def __len__(self) -> int:
        return len(self.numbers)

    def faults(self, index: int) -> list[str]:
        """Lists the inverted stereocentres and isomerised peptide bonds of path `index`."""
        index = self.validate_index(index)
        if not self.faulty[index]:
            return []
        endpoints = self.transition.endpoints
        solute_positions = endpoints.molecule.select_solute(self.positions[index, -1])
        return endpoints.stereochemistry.list_inversions(solute_positions, endpoints.end)

    def read_rows(self, name: str, indices: Array) -> Array:
        """Rows `indices` of the column `name`. A run directory reads only their shards."""
        if name in self._sharded_columns:
            return self._sharded_columns[name][indices]
        return getattr(self, name)[indices]

    def validate_index(self, index: Any) -> int:
        """Returns the nonnegative form of `index`, or raises an InputError if it is invalid."""
        return validate_integer(index, "the index of a path", -len(self), len(self) - 1) % len(self)

    def to_json(self) -> dict[str, Any]:
        """The printed summary, as JSON values."""
        return create_summary(self)

    def __repr__(self) -> str:
        return format_summary(self)
