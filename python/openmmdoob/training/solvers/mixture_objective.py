"""A mixture's action on a fixed quadrature, as a function of its means, widths and weights.

The residuals at one time depend on only a few *local variables*: the means and widths there with
their time derivatives, and the log weights. These are linear in the spline coefficients.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from ...core.units import Array
from ...model.chunks import split_time_indices
from ...model.marginals import Marginals
from ...model.mixture import Mixture, create_marginals
from ...model.spline import compute_breakpoints, evaluate_basis
from ..action.drift import ForceDrift
from ..action.lagrangian import compute_residuals
from ..action.quadrature import QuadratureRule
from .least_squares import Iterate
from .step_search import compute_sum_of_squares

_FINITE_DIFFERENCE_STEP = 1e-7
_MAX_CHUNK_ELEMENTS = 2**17


class MixtureObjective:
    """Its parameters are the flattened means, widths and log weights of a mixture.

    Attributes:
        initial_parameters: those of the `mixture` that it was created with.
        free_indices: the parameters that the boundary conditions do not fix.
        free_to_local: the sparse matrix from those parameters to the local variables at all times.
    """

    def __init__(self, mixture: Mixture, force_drift: ForceDrift, rule: QuadratureRule) -> None:
        self._template, self._force_drift, self._rule = mixture, force_drift, rule
        self._sqrt_weights = np.sqrt(rule.weights)
        self._to_local, self._local_scales = _build_local_map(mixture, rule.s)
        self.initial_parameters = _flatten_arrays(
            [mixture.means, mixture.widths, mixture.log_weights]
        )
        self.free_indices = np.flatnonzero(_flatten_arrays(mixture.get_trainable_masks()))
        self.free_to_local = self._to_local[:, self.free_indices]

    def create_mixture(self, parameters: Array) -> Mixture:
        template = self._template
        offsets = np.cumsum([template.means.size, template.widths.size])
        means, widths, log_weights = np.split(parameters, offsets)
        return replace(
            template,
            means=means.reshape(template.means.shape),
            widths=widths.reshape(template.widths.shape),
            log_weights=log_weights,
        )

    def evaluate(self, parameters: Array) -> Iterate:
        """The residuals are (times, residuals per time)."""
        rule = self._rule
        local_variables = (self._to_local @ parameters).reshape(len(rule.s), -1)
        intermediates = [local_variables]

        def record_drift(x: Array) -> Array:
            positions = rule.select_unique(x)
            drift = self._force_drift(positions)
            intermediates.extend([positions, drift])
            return rule.repeat_values(drift)

        try:
            q = self._create_marginals(local_variables)
            v = compute_residuals(self._template.process, q, rule.normals, record_drift)
        except np.linalg.LinAlgError:  # the widths of this trial overflow
            return Iterate(parameters, np.array(math.inf), math.inf)
        residuals = (self._sqrt_weights * v).reshape(len(rule.s), -1)
        action = compute_sum_of_squares(residuals)
        return Iterate(parameters, residuals, action, tuple(intermediates))

    def compute_local_jacobian(self, iterate: Iterate) -> Array:
        """(times, local variables, residuals), by finite differences with linearized forces."""
        local_variables, positions, drift = iterate.intermediates
        time_count, variable_count = local_variables.shape
        drift_jacobian = self._force_drift.compute_jacobian(positions)
        increments = _FINITE_DIFFERENCE_STEP * (np.abs(local_variables) + self._local_scales)
        jacobian = np.empty((time_count, variable_count, iterate.residuals.shape[1]))
        for chunk in split_time_indices(time_count, jacobian.size // _MAX_CHUNK_ELEMENTS):
            linear_drift = partial(
                self._extrapolate_drift, positions[chunk], drift[chunk], drift_jacobian[chunk]
            )
            perturbations = np.eye(variable_count)[:, None] * increments[chunk]
            q = self._create_marginals(local_variables[chunk] + perturbations)
            normals = [array[chunk] for array in self._rule.normals]
            v = compute_residuals(self._template.process, q, normals, linear_drift)
            residuals = (self._sqrt_weights[chunk] * v).reshape(variable_count, len(chunk), -1)
            differences = residuals - iterate.residuals[chunk]
            jacobian[chunk] = differences.swapaxes(0, 1) / increments[chunk, :, None]
        return jacobian

    def _extrapolate_drift(self, origin: Array, drift: Array, jacobian: Array, x: Array) -> Array:
        """The drift at `x`, from its value and `jacobian` at `origin`."""
        displacements = self._rule.select_unique(x) - origin
        terms = (displacements[..., i, None] * jacobian[..., i, :] for i in range(x.shape[-1]))
        return self._rule.repeat_values(sum(terms, drift))

    def _create_marginals(self, local_variables: Array) -> Marginals:
        template = self._template
        jet_length = template.process.order + 1
        shapes = [template.means.shape[1:]] * jet_length + [template.widths.shape[1:]] * jet_length
        offsets = np.cumsum([math.prod(shape) for shape in shapes])
        *blocks, log_weights = np.split(local_variables, offsets, axis=-1)
        derivatives = [
            block.reshape(*local_variables.shape[:-1], *shape)
            for block, shape in zip(blocks, shapes, strict=True)
        ]
        mean, widths = derivatives[:jet_length], derivatives[jet_length:]
        return create_marginals(template.matrices, mean, widths, log_weights)


def _flatten_arrays(arrays: list[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays])


def _build_local_map(mixture: Mixture, s: Array) -> tuple[sparse.csr_array, Array]:
    """The matrix from all parameters to the local variables at `s`, and their typical magnitudes.

    Their shapes are (times × local variables, parameters) and (times, local variables).
    """
    process, component_count = mixture.process, len(mixture)
    breakpoints = compute_breakpoints(len(mixture.widths), mixture.level_count)
    interval_lengths = np.diff(breakpoints)[np.searchsorted(breakpoints, s) - 1, None]
    rates = 1 / (process.duration * interval_lengths)
    rows, columns, entries, scales = [], [], [], []
    row_offset = column_offset = 0
    for coefficients, levels, magnitude in (
        (mixture.means, 0, np.abs(mixture.means).max()),
        (mixture.widths, mixture.level_count, 1.0),
    ):
        indices = np.arange(coefficients[0].size)
        for n in range(process.order + 1):
            dense_basis = evaluate_basis(len(coefficients), s, n, levels) / process.duration**n
            basis = sparse.coo_array(dense_basis)
            rows.append((basis.row[:, None], row_offset + indices))
            columns.append(column_offset + len(indices) * basis.col[:, None] + indices)
            entries.append(basis.data.repeat(len(indices)))
            scales.append(np.tile(magnitude * rates**n, len(indices)))
            row_offset += len(indices)
        column_offset += coefficients.size
    indices = np.arange(component_count)  # the log weights
    rows.append((np.arange(len(s))[:, None], row_offset + indices))
    columns.append(np.tile(column_offset + indices, len(s)))
    entries.append(np.ones(len(s) * component_count))
    scales.append(np.ones((len(s), component_count)))

    variable_count = row_offset + component_count
    row_indices = _flatten_arrays([variable_count * times + variables for times, variables in rows])
    shape = len(s) * variable_count, column_offset + component_count
    matrix = sparse.csr_array(
        (np.concatenate(entries), (row_indices, _flatten_arrays(columns))), shape
    )
    return matrix, np.hstack(scales)
