"""Guided paths from OpenMM Contexts with DoobIntegrator, for Systems that the CUDA kernels lack."""

from dataclasses import replace
from functools import partial
from threading import Event

import numpy as np
import openmm

from ..core.native import native
from ..core.random_streams import RandomStream
from ..core.units import Array
from ..engine.context_propagator import ContextPropagator
from ..engine.dynamics import Dynamics, TrajectoryBatch
from ..engine.propagator import Schedule
from ..engine.walkers import WalkerState
from ..integrator.wrapper import ControlledIntegrator
from ..model.model import PathModel
from ..potentials.subsystems import create_force_free_system


def needs_contexts(dynamics: Dynamics) -> bool:
    return dynamics.runs_in_contexts


class ContextPaths(ContextPropagator):
    """Each path has the noise and the initial state that it has in the kernels, so they agree."""

    _tracks_max_energy = True

    def __init__(self, model: PathModel, dynamics: Dynamics) -> None:
        self._problem, self._channel = model.transition, 0
        create_integrator = partial(ControlledIntegrator, model)
        kernels = dynamics.create_kernel_propagator()
        super().__init__(self._problem.system, kernels, create_integrator)

    def run(
        self,
        dynamics: Dynamics,
        start_positions: Array,
        seed: int,
        path_indices: Array,
        stride: int,
        channel: int,
    ) -> TrajectoryBatch:
        """As `Dynamics.run` with the guide of `channel`. `dynamics` counts the evaluations."""
        self.forces, self._channel = dynamics.forces, channel
        self._kernel_propagator = dynamics.create_kernel_propagator()
        state = WalkerState.create(start_positions, seed, RandomStream.PATHS, None, path_indices)
        segment = self.advance(state, self._problem.steps, stride=stride, record=["positions"])
        batch = TrajectoryBatch.from_segment(segment, 0.0)
        log_densities = self._compute_noise_densities(seed, path_indices) + batch.log_weights
        return replace(batch, log_densities=log_densities)

    def _run_walker(
        self,
        context: openmm.Context,
        schedule: Schedule,
        rows: dict[str, Array],
        cancel_event: Event,
    ) -> None:
        integrator, api = context.getIntegrator(), native.integrator
        api.start_path(integrator, self._channel, api.get_control(integrator).guided_atoms)
        super()._run_walker(context, schedule, rows, cancel_event)
        rows["max_energies"][...] = np.maximum(api.get_max_energy(integrator), rows["energies"][-1])
        rows["accumulators"][:2] = integrator.getLogWeight(), integrator.getControlCost()

    def _compute_noise_densities(self, seed: int, path_indices: Array) -> Array:
        """The log density of each path's noise, from free particles that draw the same noise."""
        problem = self._problem
        if problem.system.getNumConstraints():
            return np.full(len(path_indices), np.nan)
        free_problem = replace(problem, system=create_force_free_system(problem.system))
        positions = np.zeros((len(path_indices), *problem.positions.shape))
        return free_problem.dynamics.run(
            positions, problem.steps, seed, RandomStream.PATHS, path_indices=path_indices
        ).log_densities
