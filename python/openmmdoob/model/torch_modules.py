"""The model's control as a torch module, in the subset of Python that TorchScript compiles.

Model files store these modules, so the signatures of `forward` are part of the file format.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..core.units import Array
from .spline import DEGREE


class GuideForce(torch.nn.Module):
    """The terms of `cuda/step/Guide.h` that depend only on positions: all but the velocity gains.

    Args:
        tables: each channel's result of `PathModel.create_control`.
        masses: (particles,), for the whole System, in Da.
        duration: the duration of a path, in ps.
    """

    def __init__(self, tables: list[dict[str, Any]], masses: Array, duration: float) -> None:
        super().__init__()
        atoms = tables[0]["atoms"]
        group_sizes = np.diff(tables[0]["group_ends"], prepend=0)
        self.duration = duration
        self.is_floating = tables[0]["uses_alignment"]
        self.group_count = len(group_sizes)
        self.atoms = _create_buffer(atoms.astype(np.int64))
        self.group_indices = _create_buffer(np.repeat(np.arange(self.group_count), group_sizes))
        self.masses = _create_buffer(masses[atoms, None])
        self.schedules = _create_buffer(np.array([table["schedule"] for table in tables]))
        self.gains = _create_buffer(np.array([table["gains"] for table in tables]))

    def forward(self, positions: Tensor, time: Tensor, channel: Tensor) -> tuple[Tensor, Tensor]:
        """Returns a zero energy and the control forces, (particles, 3) in kJ/mol/nm.

        `positions` is (particles, 3) in nm, and `time` is in ps since the start of the path.
        """
        return self.compute_forces(positions, None, float(time), int(channel))

    def compute_forces(
        self, positions: Tensor, box: Tensor | None, time: float, channel: int
    ) -> tuple[Tensor, Tensor]:
        forces = torch.zeros_like(positions)
        s = time / self.duration
        if s >= 0 and s < 1:
            x = positions.detach()[self.atoms].to(self.masses.dtype)
            acceleration = self.compute_acceleration(x, box, s, channel)
            forces[self.atoms] = (self.masses * acceleration).to(forces)
        return positions.new_zeros(()), forces

    def compute_acceleration(self, x: Tensor, box: Tensor | None, s: float, channel: int) -> Tensor:
        """Evaluates the control at s = t/T. The gains have the symbols of `docs/method.md`."""
        mean, feedforward = _evaluate_polynomial(self.schedules[channel], s).unbind()
        knot_gains = self.gains[channel]
        knot, u = _locate_interval(s, len(knot_gains) - 1)
        gains = torch.lerp(knot_gains[knot], knot_gains[knot + 1], u)
        k_0, k_g, _, _, k_n, length_scale, f = gains.unbind()
        if box is not None:
            x = self.unwrap_positions(x, box, mean)
        rotation = torch.eye(3, dtype=x.dtype, device=x.device)
        if self.is_floating:  # superpose by the Kabsch algorithm
            x = self.subtract_centroid(x)
            mean = self.subtract_centroid(mean)
            feedforward = self.subtract_centroid(feedforward)
            left, _, right = torch.linalg.svd(x.T @ (self.masses * mean))
            rotation[2, 2] = torch.linalg.det(left @ right).sign()
            rotation = left @ rotation @ right
        delta = x @ rotation - mean
        squared_msd = self.compute_group_mean(delta.square().sum(1, keepdim=True)).square()
        k = k_0 + k_n * squared_msd / (squared_msd + length_scale**4)
        return (f * feedforward - k * delta - k_g * self.compute_group_mean(delta)) @ rotation.T

    def unwrap_positions(self, x: Tensor, box: Tensor, mean: Tensor) -> Tensor:
        """PeriodicGuideForce overrides this. TorchScript needs it defined here too."""
        return x

    def subtract_centroid(self, x: Tensor) -> Tensor:
        return x - (self.masses * x).sum(0) / self.masses.sum()

    def compute_group_mean(self, x: Tensor) -> Tensor:
        """Returns, for each atom, the mass-weighted mean of the rows of `x` over its group."""
        weighted = torch.cat([self.masses * x, self.masses], dim=1)
        sums = weighted.new_zeros(self.group_count, weighted.shape[1])
        sums = sums.index_add(0, self.group_indices, weighted)[self.group_indices]
        return sums[:, :-1] / sums[:, -1:]


class PeriodicGuideForce(GuideForce):
    """A GuideForce that first unwraps the atoms, as `cuda/step/PeriodicImages.h` does."""

    def __init__(self, tables: list[dict[str, Any]], masses: Array, duration: float) -> None:
        super().__init__(tables, masses, duration)
        self.ancestors = _create_buffer(tables[0]["ancestors"].astype(np.int64))

    def forward(  # type: ignore[override]
        self, positions: Tensor, box: Tensor, time: Tensor, channel: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`box` is (3, 3) in nm, with the box vectors as rows. See `GuideForce.forward`."""
        return self.compute_forces(positions, box.to(self.masses), float(time), int(channel))

    def unwrap_positions(self, x: Tensor, box: Tensor, mean: Tensor) -> Tensor:
        if not self.is_floating:
            return x - _round_to_lattice(box, x - mean)
        # Sum the shifts of the spanning tree's edges from each atom to the root by pointer jumping.
        shifts = _round_to_lattice(box, x - x[self.ancestors[0]])
        for ancestors in self.ancestors.unbind():
            shifts = shifts + shifts[ancestors]
        return x - shifts


class FeedbackForce(torch.nn.Module):
    """The terms of `cuda/step/Feedback.h` that depend only on positions: the bias and the δx term.

    The arguments and `forward` are those of GuideForce.
    """

    def __init__(self, tables: list[dict[str, Any]], masses: Array, duration: float) -> None:
        super().__init__()
        laws = [table["feedback_law"] for table in tables]
        indices = (3 * tables[0]["atoms"][:, None] + np.arange(laws[0].dimension_count)).ravel()
        coordinate_count = len(indices)
        rows = np.array([law.rows for law in laws]).reshape(len(laws), len(laws[0].knots), -1)
        position_gains = rows[..., : coordinate_count * laws[0].block_size]
        position_gains = position_gains.reshape(*rows.shape[:2], coordinate_count, -1)
        means = np.array([law.means.reshape(-1, DEGREE + 1, coordinate_count) for law in laws])
        self.duration = duration
        self.step_count = laws[0].step_count
        self.coordinate_indices = _create_buffer(indices.astype(np.int64))
        self.masses = _create_buffer(masses[indices // 3])
        self.knots = _create_buffer(laws[0].knots.astype(np.int64))
        self.position_gains = _create_buffer(position_gains.astype(float))
        self.biases = _create_buffer(rows[..., -coordinate_count:].astype(float))
        self.means = _create_buffer(means)

    def forward(self, positions: Tensor, time: Tensor, channel: Tensor) -> tuple[Tensor, Tensor]:
        forces = torch.zeros(positions.numel(), dtype=positions.dtype, device=positions.device)
        # TorchScript's round returns a float.
        step = int(round(float(time) / self.duration * self.step_count))  # noqa: RUF046
        if float(time) >= 0 and step < self.step_count:
            x = positions.detach().flatten()[self.coordinate_indices].to(self.masses.dtype)
            acceleration = self.compute_acceleration(x, step, int(channel))
            forces[self.coordinate_indices] = (self.masses * acceleration).to(forces)
        return positions.new_zeros(()), forces.view_as(positions)

    def compute_acceleration(self, x: Tensor, step: int, channel: int) -> Tensor:
        row = int((self.knots[1:-1] <= step).sum())
        u = (step - int(self.knots[row])) / int(self.knots[row + 1] - self.knots[row])
        gains, biases = self.position_gains[channel], self.biases[channel]
        gain = torch.lerp(gains[row], gains[row + 1], u)
        bias = torch.lerp(biases[row], biases[row + 1], u)
        delta = x - _evaluate_polynomial(self.means[channel], step / self.step_count)
        return bias + (gain @ delta if gain.shape[1] > 1 else gain[:, 0] * delta)


def create_control_module(
    tables: list[dict[str, Any]], masses: Array, duration: float, is_periodic: bool = False
) -> torch.nn.Module:
    """Returns the module that evaluates `tables`. GuideForce documents the arguments."""
    if "feedback_law" in tables[0]:
        return FeedbackForce(tables, masses, duration)
    return (PeriodicGuideForce if is_periodic else GuideForce)(tables, masses, duration)


def _create_buffer(array: Array) -> Tensor:
    return torch.nn.Buffer(torch.from_numpy(array))


def _locate_interval(s: float, interval_count: int) -> tuple[int, float]:
    """Returns the index of the uniform interval of [0, 1) that has `s`, and the fraction in it."""
    index = int(s * interval_count)
    return index, s * interval_count - index


def _evaluate_polynomial(pieces: Tensor, s: float) -> Tensor:
    """Evaluates a result of `convert_to_polynomials` at `s`."""
    index, u = _locate_interval(s, len(pieces))
    powers = u ** torch.arange(pieces.shape[1], dtype=pieces.dtype, device=pieces.device)
    return (pieces[index].movedim(0, -1) * powers).sum(-1)


def _round_to_lattice(box: Tensor, displacements: Tensor) -> Tensor:
    """Returns the lattice vector to subtract from each displacement for its minimum image."""
    shifts = torch.zeros_like(displacements)
    for axis in [2, 1, 0]:
        multiples = torch.round((displacements - shifts)[:, axis, None] / box[axis, axis])
        shifts = shifts + multiples * box[axis]
    return shifts
