"""The metrics by which the paper compares path ensembles."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.units import Array


@dataclass(frozen=True)
class Metrics:
    """Statistics over the paths that did not diverge. A `_deviation` is a standard deviation.

    Attributes:
        evaluations: the force evaluations of training and sampling, excluding those that only
            compute these metrics.
        max_energy: the mean of each path's maximum potential energy, in kJ/mol.
        min_max_energy: the minimum of those maxima.
        log_likelihood: the mean of `Paths.log_likelihoods`.
    """

    evaluations: int
    max_energy: float
    max_energy_deviation: float
    min_max_energy: float
    log_likelihood: float
    log_likelihood_deviation: float
    max_log_likelihood: float

    @classmethod
    def from_arrays(cls, evaluations: int, max_energies: Array, log_likelihoods: Array) -> Self:
        """Computes the metrics from two arrays (paths,). They are not finite if no path is."""
        is_finite = np.isfinite(max_energies)
        selection = is_finite if is_finite.any() else 0
        max_energies = max_energies[selection].astype(float)
        log_likelihoods = log_likelihoods[selection].astype(float)
        return cls(
            evaluations=evaluations,
            max_energy=float(max_energies.mean()),
            max_energy_deviation=float(max_energies.std()),
            min_max_energy=float(max_energies.min()),
            log_likelihood=float(log_likelihoods.mean()),
            log_likelihood_deviation=float(log_likelihoods.std()),
            max_log_likelihood=float(log_likelihoods.max()),
        )

    def __str__(self) -> str:
        lines = [
            f"  evaluations     {self.evaluations:,}",
            f"  max energy      {self.max_energy:.2f} ± {self.max_energy_deviation:.2f}, "
            f"minimum {self.min_max_energy:.2f}",
        ]
        if np.isfinite(self.log_likelihood):
            lines.append(
                f"  log-likelihood  {self.log_likelihood:.2f} ± "
                f"{self.log_likelihood_deviation:.2f}, maximum {self.max_log_likelihood:.2f}"
            )
        return "\n".join(lines)
