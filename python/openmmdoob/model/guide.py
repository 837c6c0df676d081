"""The guide of a molecule: the feedback control that steers its dynamics along each channel.

`cuda/step/Guide.h` evaluates the control from these tables. `docs/method.md` has its equation.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.geometry import compute_rms_distance, remove_rotation
from ..core.units import Array
from ..problem.base import TransitionProblem
from .mixture import Mixture
from .spline import convert_to_polynomials, create_spline

# The last axis of `Guide.gains`, in order:
#   k_0, k_g   position gains on each atom and on each group's center of mass, in 1/ps²
#   c_g, c_t   velocity gains on each group's center of mass and along the path's tangent, in 1/ps
#   k_n, ℓ     the nonlinear gain, in 1/ps², and the deviation at which it sets in, in nm
#   f          the factor of the feedforward term
GAIN_NAMES = (
    "position_gain",
    "group_position_gain",
    "group_velocity_gain",
    "tangent_velocity_gain",
    "nonlinear_gain",
    "nonlinear_length",
    "feedforward_scale",
)
# The upper bound on a feedback rate times the step size, which keeps the integration stable.
MAX_STEP_RATE = 0.25
# The assumed friction of a solvent, in 1/ps. In water, a few paths miss the end state at 10, and
# 30 only raises the control cost.
SOLVENT_FRICTION = 15.0
# In ps. In Brownian dynamics the solvent relaxes on a time scale proportional to the thermostat's
# friction, so SOLVENT_FRICTION is multiplied by that friction and by this time.
_BROWNIAN_FRICTION_TIME = 1.0


@dataclass(frozen=True, eq=False)
class Guide:
    """The controlled heavy atoms, and the feedforward term and gains of each channel.

    Attributes:
        groups: the atom indices of each group, which is a residue or part of one.
        is_floating: whether the mean path is superposed on the atoms at each step.
        feedforward: (channels, coefficients, guided atoms, 3), the spline of the acceleration that
            following the mean path requires, in nm/ps².
        gains: (channels, knots, len(GAIN_NAMES)), at uniformly spaced times.
    """

    groups: list[list[int]]
    is_floating: bool
    feedforward: Array
    gains: Array

    @property
    def atoms(self) -> Array:
        """The indices of the guided atoms, in the order of `groups`."""
        return np.concatenate(self.groups)

    def create_control(self, mixture: Mixture, channel: int, step_count: int) -> dict[str, Any]:
        """Returns one channel's control for the native module, which is valid at any step count."""
        tables = create_guide_tables(
            self.groups,
            self.is_floating,
            mixture.get_path_coefficients(channel),
            self.feedforward[channel],
        )
        return tables | {"gains": self.gains[channel]}


def create_guide_tables(
    groups: list[list[int]], is_floating: bool, path: Array, feedforward: Array | None = None
) -> dict[str, Any]:
    """Returns a control in the format of the native module, without its gains.

    A mean path includes the overall rotation into the end structure's orientation. Tracking that
    rotation only adds control cost and heat, so it is removed unless `feedforward` accounts for it.

    Args:
        path: (coefficients, atoms, 3), the spline of the mean path, in nm.
        feedforward: (coefficients, guided atoms, 3), in nm/ps². The default is zero.
    """
    atoms = np.concatenate(groups)
    path = path[:, atoms]
    if feedforward is None:
        feedforward = np.zeros_like(path)
    if is_floating and not feedforward.any():
        path = remove_rotation(path, np.ones(len(atoms)))
    return {
        "atoms": atoms,
        "group_ends": np.cumsum([len(group) for group in groups]),
        "uses_alignment": is_floating,
        "schedule": convert_to_polynomials(np.stack([path, feedforward], axis=1)),
    }


def compute_solvent_gain(problem: TransitionProblem, path: Array, atoms: Array) -> float:
    """Returns the position gain Δk = γ_s v̄ / r that compensates for solvent friction, in 1/ps².

    With it, a solute at the mean path's average speed v̄ lags by r = `problem.target_rmsd`. The
    result is limited by MAX_STEP_RATE.

    Args:
        path: (coefficients, len(atoms), 3), the spline of the mean path of `atoms`, in nm.
    """
    frames = create_spline(path)(np.linspace(0, 1, len(path)))
    masses = np.array(problem.identity.masses)[atoms]
    arc_length = compute_rms_distance(frames[1:], frames[:-1], masses).sum()
    friction_scale = 1 if problem.order == 2 else _BROWNIAN_FRICTION_TIME * problem.friction
    gain = SOLVENT_FRICTION * friction_scale * arc_length / (problem.duration * problem.target_rmsd)
    max_rate = MAX_STEP_RATE / problem.step_size
    return min(gain, compute_position_gain(max_rate, problem.order, problem.friction))


def compute_position_gain(rate: Any, order: int, friction: float) -> Any:
    """Returns the position gain, in 1/ps², for a `rate` in 1/ps.

    `rate` is an angular frequency in second order, and a relaxation rate in first order.
    """
    return rate * (rate if order == 2 else friction)
