"""The paper's network, in a form that satisfies the boundary conditions.

With s = t/T and the envelope φ = 4 s (1 - s),

    μ_t = μ⁰_t + φ NN_μ(t)        Σ_t = L⁰_t [(1 - φ) I + φ NN_Σ(t)] L⁰_tᵀ,

where NN_Σ is positive definite. In second order φ is squared for the positions, so that their time
derivatives vanish at the endpoints. From a cold start, μ⁰ is the line between the endpoints and
L⁰ = σ_min I, as in the paper. From a warm start, they are the spline solution.
"""

from dataclasses import dataclass, replace
from typing import Any

import networkx as nx
import numpy as np
import torch
from torch import Tensor

from ...core.units import Array
from ...model import jets
from ...model.jets import Jet
from ...model.marginals import Marginals
from ...model.mixture import Mixture, compute_factors, evaluate_jet
from ...model.spline import compute_fit_nodes, create_spline, fit_coefficients
from ..initial_paths.parabolic_arcs import create_line
from ..options import Network
from ..solvers.widths import fit_width_splines
from .internal_coordinates import InternalCoordinates
from .perceptron import Perceptron


@dataclass(frozen=True)
class PathNetworkOptions:
    """The settings of the network that `Network` does not expose.

    Attributes:
        min_spline_size: the least number of coefficients of the splines that store the result.
        warm_start_scale: multiplies the scales of internal coordinates from a warm start.
    """

    min_spline_size: int = 96
    warm_start_scale: float = 0.01


_DEFAULT_OPTIONS = PathNetworkOptions()


class PathNetwork(torch.nn.Module):
    """The marginals as a function of time.

    Args:
        base_mixture: the result for a perceptron whose outputs are zero.
        log_width_ratios: (order, coordinates), the initial log of the widths divided by those of
            `base_mixture`.
        bond_graph: the bonds between the mobile atoms.
        trains_mean: whether the mean paths and the weights are trained as well as the widths.
    """

    def __init__(
        self,
        base_mixture: Mixture,
        log_width_ratios: Array,
        settings: Network,
        bond_graph: nx.Graph,
        rng: np.random.Generator,
        trains_mean: bool = True,
        options: PathNetworkOptions = _DEFAULT_OPTIONS,
    ) -> None:
        super().__init__()
        self.base_mixture, self._options = base_mixture, options
        mixture, matrices = base_mixture, base_mixture.matrices
        self.internal_coordinates: InternalCoordinates | None = None
        if settings.coordinates == "internal":
            means, scales = self._initialize_internal_coordinates(bond_graph, settings.warm_start)
        else:
            means, scales = mixture.means, self._compute_cartesian_scales(settings.warm_start)
        self._mean_spline = create_spline(means)
        self._width_spline = create_spline(mixture.widths, mixture.level_count)

        self._output_sizes = [matrices.size, mixture.process.order * matrices.parameter_count]
        generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
        output_count = len(mixture) * sum(self._output_sizes)
        self.perceptron = Perceptron(settings.layers, output_count, generator)
        outputs = self._create_initial_outputs(log_width_ratios, settings.warm_start, rng)
        self.perceptron.biases[-1].data = torch.tensor(outputs.ravel(), dtype=torch.float32)
        self.log_weights = torch.nn.Parameter(torch.tensor(mixture.log_weights), trains_mean)

        self.mean_scales = torch.nn.Buffer(torch.tensor(scales * trains_mean), persistent=False)
        # The off-diagonal entries of a row add up, so each has a smaller scale.
        is_diagonal = np.arange(matrices.parameter_count) < matrices.size
        width_scales = np.where(is_diagonal, 1, matrices.size**-0.5)
        self.width_scales = torch.nn.Buffer(torch.tensor(width_scales), persistent=False)

    def forward(self, s: Array) -> Marginals:
        """The marginals at the fractions `s` (times,) of the duration, in scaled coordinates."""
        mixture = self.base_mixture
        process, matrices, order = mixture.process, mixture.matrices, mixture.process.order
        time_scales = process.duration ** -np.arange(order + 1.0)
        outputs = self.perceptron(self._to_tensor(s).to(self.perceptron.slopes.dtype), order)
        outputs = outputs.unflatten(-1, (len(mixture), -1))
        outputs = outputs * self._to_tensor(time_scales)[:, None, None, None]
        mean_outputs, width_outputs = outputs.split(self._output_sizes, dim=-1)
        envelopes = self._compute_envelopes(s, time_scales)

        base_mean = evaluate_jet(self._mean_spline, s, process)
        mean = jets.multiply([term * self.mean_scales for term in envelopes[0]], list(mean_outputs))
        mean = jets.add(mean, list(map(self._to_tensor, base_mean)))
        if self.internal_coordinates is not None:
            noise_scales = self._to_tensor(process.noise_scales)
            mean = [term / noise_scales for term in self.internal_coordinates(mean)]

        width_outputs = width_outputs.unflatten(-1, (order, -1)) * self.width_scales
        factors = compute_factors(matrices, list(width_outputs))
        base_factors = compute_factors(matrices, evaluate_jet(self._width_spline, s, process))
        covariances = list(map(self._compute_covariance, base_factors, factors, envelopes))
        return Marginals(matrices, mean, covariances, self.log_weights)

    def project_to_splines(self, spline_size: int | None = None) -> Mixture:
        """Fits splines to the network's marginals. It converts the network to double precision."""
        mixture = self.base_mixture
        spline_size = spline_size or max(self._options.min_spline_size, len(mixture.means))
        s = compute_fit_nodes(spline_size + 2 * mixture.level_count, mixture.level_count)
        with torch.no_grad():
            q = self.double()(s)
        mean = q.mean[0].numpy(force=True)
        widths = [mixture.matrices.compute_parameters(f.numpy(force=True)) for f in q.factors]
        return replace(
            mixture,
            means=fit_coefficients(s, mean, spline_size, fixed_count=mixture.process.order),
            widths=fit_width_splines(s, np.stack(widths, axis=2), spline_size, mixture.level_count),
            log_weights=self.log_weights.numpy(force=True),
        )

    def _create_initial_outputs(
        self, log_width_ratios: Array, warm_start: bool, rng: np.random.Generator
    ) -> Array:
        component_count, matrices = len(self.base_mixture), self.base_mixture.matrices
        outputs = np.zeros((component_count, sum(self._output_sizes)))
        padding = [(0, 0), (0, matrices.parameter_count - matrices.size)]
        outputs[:, matrices.size :] = np.pad(log_width_ratios, padding).ravel()
        if component_count > 1 and not warm_start:  # breaks the symmetry between the components
            offsets = rng.standard_normal((component_count, matrices.size))
            outputs[:, : matrices.size] = (offsets - offsets.mean(axis=0)) / 2
        return outputs

    def _compute_envelopes(self, s: Array, time_scales: Array) -> list[Jet]:
        """The jet of φ for x and, in second order, for w."""
        phi = [4 * s * (1 - s), (4 - 8 * s) * time_scales[1]]
        envelopes = [phi]
        if self.base_mixture.process.order == 2:
            phi.append(np.full_like(s, -8) * time_scales[2])
            envelopes = [jets.multiply(phi, phi), phi]
        return [[self._to_tensor(term)[:, None, None] for term in jet] for jet in envelopes]

    def _compute_covariance(self, base_factor: Jet, factor: Jet, envelope: Jet) -> Jet:
        """L⁰ [(1 - φ) I + φ `factor` `factor`ᵀ] L⁰ᵀ"""
        matrices = self.base_mixture.matrices
        value, *derivatives = matrices.compute_covariance(factor)
        identity = matrices.create_identity(factor[0])
        envelope = [term.reshape(-1, *[1] * (factor[0].ndim - 1)) for term in envelope]
        relative = jets.multiply(envelope, [value - identity, *derivatives])
        relative[0] = relative[0] + identity
        if matrices.parameter_count == matrices.size:
            # Diagonal factors commute, so NumPy can square L⁰ outside the autograd graph.
            base_covariance = matrices.compute_covariance(base_factor)
            return jets.multiply(list(map(self._to_tensor, base_covariance)), relative)
        base_factor = list(map(self._to_tensor, base_factor))
        left_product = jets.multiply(base_factor, relative, matrices.multiply)
        return jets.multiply(left_product, [term.mT for term in base_factor], matrices.multiply)

    def _compute_cartesian_scales(self, warm_start: bool) -> Array:
        """The expected change of the mean: its width, or else the endpoints' RMS distance."""
        mixture = self.base_mixture
        if warm_start:
            return np.exp(np.median(mixture.widths[:, :, 0, : mixture.matrices.size], axis=0))
        displacement = (mixture.means[-1] - mixture.means[0]) * mixture.process.noise_scales
        return np.sqrt(np.mean(displacement**2)) / mixture.process.noise_scales

    def _initialize_internal_coordinates(
        self, bond_graph: nx.Graph, warm_start: bool
    ) -> tuple[Array, Array]:
        """Returns the spline coefficients of μ⁰ in internal coordinates, and their scales."""
        mixture, spline_size = self.base_mixture, self._options.min_spline_size
        s = compute_fit_nodes(spline_size) if warm_start else np.array([0.0, 1.0])
        paths = (create_spline(mixture.means)(s) * mixture.process.noise_scales).swapaxes(0, 1)
        # Every second path is reversed, so that their concatenation is continuous.
        frames = np.concatenate([path[:: (-1) ** index] for index, path in enumerate(paths)])
        coordinates = InternalCoordinates(bond_graph, frames.reshape(len(frames), -1, 3))
        self.internal_coordinates = coordinates
        segments = enumerate(np.split(coordinates.values, len(mixture)))
        values = np.stack([segment[:: (-1) ** index] for index, segment in segments], axis=1)
        if not warm_start:
            return create_line(values[:, 0], spline_size, mixture.process.order), coordinates.scales
        means = fit_coefficients(s, values, spline_size, fixed_count=mixture.process.order)
        return means, self._options.warm_start_scale * coordinates.scales

    def _to_tensor(self, array: Any) -> Tensor:
        return torch.as_tensor(array, device=self.mean_scales.device)
