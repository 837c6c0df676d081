"""Fits a molecule's guide: the feedforward term and the gains of each channel."""

from dataclasses import replace

import numpy as np

from ...chemistry.topology import build_bond_graph
from ...core.units import Array
from ...model.guide import Guide, compute_solvent_gain
from ...model.mixture import Mixture
from ...problem.base import TransitionProblem
from ..action.onsager_machlup import OnsagerMachlupAction
from ..monitor import StepCallback
from .atom_groups import find_atom_groups
from .options import GainTuningOptions
from .rollouts import RolloutRunner
from .tuner import GainTuner


def fit_molecular_guide(
    problem: TransitionProblem,
    mixture: Mixture,
    action: OnsagerMachlupAction,
    seed: int,
    report_step: StepCallback,
    options: GainTuningOptions,
) -> tuple[Guide, list[int]]:
    """A guide for the channels whose rollouts reach the end state, and their indices.

    The components of `mixture` must be sorted by increasing action.
    """
    groups = find_atom_groups(problem.solute_problem)
    atoms = np.concatenate(groups)
    paths = [mixture.get_path_coefficients(channel) for channel in range(len(mixture))]
    feedforward = np.zeros((len(paths), len(mixture.means), len(atoms), 3))
    if options.parameterization.has_feedforward:
        feedforward[:] = [_fit_feedforward(problem, action, path, atoms) for path in paths]
    is_floating = problem.endpoints.molecule.is_floating
    guide = Guide(groups, is_floating, feedforward, gains=np.empty((len(mixture), 0)))

    gains_by_channel: dict[int, Array] = {}
    for channel, path in enumerate(paths):
        control = guide.create_control(mixture, channel, problem.steps)
        runner = RolloutRunner(problem, control, seed, report_step, options.rollouts)
        solvent_gain = 0.0
        if options.compensates_solvent_friction:
            solvent_gain = compute_solvent_gain(problem, path[:, atoms], atoms)
        should_tune = not gains_by_channel or (
            mixture.weights[channel]
            > options.min_relative_weight * mixture.weights[min(gains_by_channel)]
        )
        gains = GainTuner(runner, options).fit_gains(solvent_gain, should_tune)
        if gains is not None:
            gains_by_channel[channel] = gains
    channels, gains = list(gains_by_channel), np.array(list(gains_by_channel.values()))
    return replace(guide, feedforward=feedforward[channels], gains=gains), channels


def _fit_feedforward(
    problem: TransitionProblem, action: OnsagerMachlupAction, path: Array, guided_atoms: Array
) -> Array:
    """Spline coefficients of the control force of `path`, as an acceleration of `guided_atoms`.

    The force on each hydrogen is added to the heavy atom that it is bonded to.
    """
    solute = problem.solute_problem
    heavy_mask, graph = solute.endpoints.molecule.heavy_mask, build_bond_graph(solute.topology)
    masses, forces = action.process.masses, action.compute_control_forces(path)
    for atom in np.flatnonzero(~heavy_mask & (masses > 0)):
        parent = next((neighbor for neighbor in graph[atom] if heavy_mask[neighbor]), None)
        if parent is not None:
            forces[:, parent] += forces[:, atom]
    accelerations = forces[:, guided_atoms] / masses[guided_atoms, None]
    return np.tensordot(np.linalg.pinv(action.basis), accelerations, 1)
