"""The paper's Algorithm 1: Adam on the Lagrangian, with new times and points in each step."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...core.errors import TrainingError
from ...core.random_streams import RandomStream
from ..action.drift import ForceDrift
from ..action.lagrangian import compute_residuals
from ..options import Network
from .path_network import PathNetwork


@dataclass(frozen=True)
class AdamOptions:
    """The settings of the optimizer that `Network` does not expose.

    Attributes:
        min_time_count: the network's only input is time, so a batch with at least this many times
            takes several points at each.
        loss_smoothing: the weight of each step in the geometric moving average of the loss.
        max_average_ratio: that average is limited to this multiple of the current loss.
        max_loss_ratio: a loss counts as at most this multiple of the average.
        max_failure_count: the number of consecutive non-finite steps at which training fails.
    """

    betas: tuple[float, float] = (0.9, 0.99)
    warmup_step_count: int = 50
    min_time_count: int = 64
    loss_smoothing: float = 0.05
    max_average_ratio: float = 100
    max_loss_ratio: float = 2
    max_failure_count: int = 200


_DEFAULT_OPTIONS = AdamOptions()


class Adam:
    """Trains `network`. A step's points depend only on `seed` and its index, so resuming is exact.

    Attributes:
        step_count: the number of steps so far, including those that failed.
        failure_count: the number of consecutive steps, up to the last, that were not finite.
        average_loss: the moving average of the action, in nats.
    """

    def __init__(
        self,
        network: PathNetwork,
        force_drift: ForceDrift,
        settings: Network,
        seed: int,
        options: AdamOptions = _DEFAULT_OPTIONS,
    ) -> None:
        self._device = device = force_drift.forces.tensor_device
        self.network = network.to(device)
        self._force_drift, self._seed = force_drift, seed
        self._settings, self._options = settings, options
        self._optimizer = torch.optim.Adam(network.parameters(), betas=options.betas, fused=True)
        self.step_count = self.failure_count = 0
        self.average_loss = math.inf
        process = force_drift.process
        self._fixed_positions = torch.as_tensor(process.fixed_positions.ravel(), device=device)
        self._mobile_indices = torch.as_tensor(process.coordinate_indices, device=device)
        self._noise_scales = torch.as_tensor(process.noise_scales, device=device)
        self._mobilities = torch.as_tensor(process.mobilities, device=device)

    def step(self) -> None:
        """Updates the network, unless the loss or its gradient is not finite."""
        self.step_count += 1
        self._optimizer.param_groups[0]["lr"] = self._compute_learning_rate()
        self._optimizer.zero_grad()
        self.failure_count = 0 if self._try_update() else self.failure_count + 1
        if self.failure_count >= min(self._options.max_failure_count, self._settings.steps):
            raise TrainingError(
                f"the action was not finite for {self.failure_count} consecutive steps. The forces "
                "are NaN or infinite on the network's paths: use warm_start=True, or a "
                f"learning_rate below {self._settings.learning_rate:g}"
            )

    def compute_loss(self, rng: np.random.Generator) -> Tensor:
        """An unbiased estimate of the action, from antithetic pairs of points in each component.

        Within a pair, the widths' noise cancels from the mean's gradient. The times are stratified
        in the angle of s = (1 - cos θ) / 2, since the Lagrangian changes fastest at the endpoints.
        """
        mixture = self.network.base_mixture
        process, pair_count = mixture.process, max(1, self._settings.batch // (2 * len(mixture)))
        pairs_per_time = max(1, pair_count // self._options.min_time_count)
        time_count = pair_count // pairs_per_time
        angles = np.pi * (np.arange(time_count) + rng.random(time_count)) / time_count
        shape = process.order, time_count, len(mixture), pairs_per_time, mixture.matrices.size
        samples = rng.standard_normal(shape)
        normals = torch.as_tensor(np.concatenate([samples, -samples], axis=-2), device=self._device)
        q = self.network((1 - np.cos(angles)) / 2)
        v = compute_residuals(process, q, list(normals), self._compute_drift)
        weights = process.duration * np.pi * np.sin(angles) / (4 * time_count * pairs_per_time)
        return v.square().sum((1, 2, 3)) @ torch.as_tensor(weights, device=self._device)

    def get_state(self) -> dict[str, Any]:
        """The keys are part of the checkpoint format."""
        return {
            "network": self.network.state_dict(),
            "optimiser": self._optimizer.state_dict(),
            "steps": self.step_count,
            "level": self.average_loss,
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self._optimizer.load_state_dict(state["optimiser"])
        self.step_count, self.average_loss = state["steps"], state["level"]

    def _compute_learning_rate(self) -> float:
        warmup = self.step_count / self._options.warmup_step_count
        decay = math.cos(math.pi / 2 * self.step_count / (self._settings.steps + 1)) ** 2
        return float(min(warmup, decay) * self._settings.learning_rate)

    def _try_update(self) -> bool:
        options = self._options
        rng = np.random.default_rng([self._seed, RandomStream.NETWORK, self.step_count])
        try:
            loss = self.compute_loss(rng)
        except torch.linalg.LinAlgError:
            return False
        if not 0 < (value := loss.item()) < math.inf:
            return False
        # From a cold start the loss falls by orders of magnitude, and it spikes where atoms clash.
        # Dividing by its moving average keeps the gradient on the scale of Adam's moments.
        average = min(self.average_loss, options.max_average_ratio * value)
        (loss / max(average, value / options.max_loss_ratio)).backward()
        gradients = [p.grad for p in self.network.parameters() if p.grad is not None]
        if not torch.nn.utils.get_total_norm(gradients).isfinite():
            return False
        self._optimizer.step()
        clipped_value = min(value, options.max_loss_ratio * average)
        self.average_loss = average * (clipped_value / average) ** options.loss_smoothing
        return True

    def _compute_drift(self, x: Tensor) -> Tensor:
        """The differentiable equivalent of `ForceDrift.__call__`."""
        indices, coordinates = self._mobile_indices, x * self._noise_scales
        has_fixed_coordinates = len(indices) < len(self._fixed_positions)
        if has_fixed_coordinates:
            fixed = self._fixed_positions.expand(*x.shape[:-1], -1)
            coordinates = fixed.index_copy(-1, indices, coordinates)
        dtype = getattr(torch, self._force_drift.precision.__name__)
        positions = coordinates.to(dtype).unflatten(-1, (-1, 3))
        forces = self._force_drift.forces(positions)[1].flatten(-2)
        return (forces[..., indices] if has_fixed_coordinates else forces) * self._mobilities
