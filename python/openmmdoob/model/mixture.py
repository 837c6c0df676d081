"""The result of every training method: q_t as a Gaussian mixture whose parameters are splines."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from ..core.units import Array
from .jets import Jet
from .marginals import Marginals
from .matrices import DiagonalMatrices, Matrices
from .reference_process import ReferenceProcess
from .spline import create_spline


@dataclass(frozen=True, eq=False)
class Mixture:
    """Spline coefficients, in scaled coordinates. Each component is a channel.

    Attributes:
        means: (coefficients, components, coordinates).
        widths: (coefficients + 2 * grading levels, components, order, parameters), the parameters
            of `Matrices.compute_factor` for Σ, and in second order Π. At zero width, the `order`
            axis is empty.
        log_weights: (components,), not normalized.
    """

    process: ReferenceProcess
    matrices: Matrices
    means: Array
    widths: Array
    log_weights: Array

    @classmethod
    def from_means(cls, process: ReferenceProcess, means: Array) -> "Mixture":
        """Returns a mixture of zero width and equal weights."""
        coefficient_count, component_count, coordinate_count = means.shape
        widths = np.empty((coefficient_count, component_count, 0, coordinate_count))
        return cls(
            process, DiagonalMatrices(coordinate_count), means, widths, np.zeros(component_count)
        )

    @property
    def level_count(self) -> int:
        """The number of grading levels of the spline of `widths`."""
        return (len(self.widths) - len(self.means)) // 2

    @property
    def weights(self) -> Array:
        weights = np.exp(self.log_weights - self.log_weights.max())
        return weights / weights.sum()

    def __len__(self) -> int:
        return len(self.log_weights)

    def select_components(self, components: Any) -> "Mixture":
        return replace(
            self,
            means=self.means[:, components],
            widths=self.widths[:, components],
            log_weights=self.log_weights[components],
        )

    def get_trainable_masks(self) -> list[Array]:
        """Returns boolean masks of the free elements of `means`, `widths` and `log_weights`.

        The boundary conditions fix the outermost coefficients, and normalization the first weight.
        """
        order = self.process.order
        means, widths = (np.zeros(array.shape, bool) for array in (self.means, self.widths))
        means[order:-order] = True
        for i in range(self.widths.shape[2]):
            widths[order - i : i - order, :, i] = True
        return [means, widths, np.arange(len(self)) > 0]

    def get_path_coefficients(self, component: int) -> Array:
        """Returns the spline coefficients of a mean path in nm, (coefficients, atoms, 3)."""
        return self.process.to_positions(self.means[:, component])

    def evaluate_mean_paths(self, s: Array) -> Array:
        """Returns the mean paths at s = t/T in nm, (components, len(s), atoms, 3)."""
        return self.process.to_positions(create_spline(self.means)(s).swapaxes(0, 1))

    def evaluate_marginals(self, s: Array) -> Marginals:
        """Returns the marginals at s = t/T, with the leading axes (len(s), components)."""
        splines = create_spline(self.means), create_spline(self.widths, self.level_count)
        mean, widths = (evaluate_jet(spline, s, self.process) for spline in splines)
        return create_marginals(self.matrices, mean, widths, self.log_weights)


def evaluate_jet(spline: BSpline, s: Array, process: ReferenceProcess) -> Jet:
    """Returns `spline` at s = t/T, and its derivatives in t up to `process.order`."""
    return [spline(s, n) / process.duration**n for n in range(process.order + 1)]


def compute_factors(matrices: Matrices, widths: Jet) -> list[Jet]:
    """Returns the Cholesky factors of Σ and Π, each with the derivatives that the drift needs."""
    return [
        matrices.compute_factor([term[..., i, :] for term in widths[: len(widths) - i]])
        for i in range(widths[0].shape[-2])
    ]


def create_marginals(matrices: Matrices, mean: Jet, widths: Jet, log_weights: Any) -> Marginals:
    """Returns the marginals for jets of the means and of the parameters in `Mixture.widths`."""
    factors = compute_factors(matrices, widths)
    covariances = [matrices.compute_covariance(factor) for factor in factors]
    marginals = Marginals(matrices, mean, covariances, log_weights)
    marginals.factors = [factor[0] for factor in factors]  # saves a Cholesky decomposition
    return marginals


def concatenate_mixtures(mixtures: list[Mixture]) -> Mixture:
    """Returns one mixture of all the components. The splines must have the same breakpoints."""
    return replace(
        mixtures[0],
        means=np.concatenate([mixture.means for mixture in mixtures], axis=1),
        widths=np.concatenate([mixture.widths for mixture in mixtures], axis=1),
        log_weights=np.concatenate([mixture.log_weights for mixture in mixtures]),
    )
