"""Fits the guide on an analytic potential, which needs no rollouts."""

import numpy as np

from ...model.linear_guide import LinearGuide
from ...model.mixture import Mixture
from ...model.spline import fit_coefficients
from ..action.drift import ForceDrift
from ..action.quadrature import create_fitting_rule


def fit_linear_guide(
    mixture: Mixture, force_drift: ForceDrift, rng: np.random.Generator
) -> LinearGuide:
    """Regresses the drift on δ = x - μ, within each Gaussian and at each quadrature time."""
    rule = create_fitting_rule(mixture, rng)
    q = mixture.evaluate_marginals(rule.s)
    deviations = q.compute_deviations(rule.normals)
    drift = rule.evaluate_drift(force_drift, q.compute_states(deviations)[0])
    features = np.concatenate([deviations[0], np.ones_like(drift[..., :1])], axis=-1)
    weighted_features = (features * rule.weights).mT
    regression = np.linalg.solve(weighted_features @ features, weighted_features @ drift).mT
    return LinearGuide(
        fit_coefficients(rule.s, regression, len(mixture.widths), mixture.level_count)
    )
