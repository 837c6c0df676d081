"""The propagator that runs walkers in OpenMM Contexts, with the noise that the kernels use."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from queue import SimpleQueue
from threading import Event
from typing import Any

import numpy as np
import openmm

from ..core.native import native
from ..core.units import Array
from ..potentials.contexts import select_platform
from ..potentials.system_properties import read_masses
from .kernel_propagators import KernelPropagator
from .observables import Observables
from .propagator import Propagator, Schedule
from .walkers import WalkerState

# The interval, in seconds, at which a thread checks for cancellation.
_POLL_INTERVAL = 0.1
# Enough to keep a GPU busy while some Contexts wait for their frames.
_MAX_CONTEXT_COUNT = 4


class ContextPropagator(Propagator):
    """For a GPU and a System with forces that the CUDA kernels lack.

    Walkers share a few Contexts, so a walker's state is on the device only while it advances.

    Args:
        kernel_propagator: one for the same dynamics, which draws initial velocities.
        create_integrator: returns a new DoobIntegrator for that dynamics.
    """

    _tracks_max_energy = False

    def __init__(
        self,
        system: openmm.System,
        kernel_propagator: KernelPropagator,
        create_integrator: Callable[[], openmm.Integrator],
        observables: Observables | None = None,
    ) -> None:
        super().__init__(kernel_propagator.forces, observables)
        self._system, self._masses = system, read_masses(system)
        self._kernel_propagator, self._create_integrator = kernel_propagator, create_integrator

    @cached_property
    def _contexts(self) -> list[openmm.Context]:
        return []

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_contexts"}

    def _integrate(self, state: WalkerState, schedule: Schedule, buffers: dict[str, Any]) -> None:
        if state.velocities is None:
            state = self._kernel_propagator.advance(state, 0).state
        state, cancel_event = state.fetch(), Event()
        for name in buffers.keys() - {"last_frames"}:
            buffers[name].fill(np.nan)
        thread_count = min(len(state), self.forces.threads, _MAX_CONTEXT_COUNT)
        platform = select_platform(self._system, single_precision=True, device=self.forces.device)
        while len(self._contexts) < thread_count:
            self._contexts.append(
                openmm.Context(self._system, self._create_integrator(), *platform)
            )
        idle_contexts: SimpleQueue[openmm.Context] = SimpleQueue()
        for context in self._contexts:
            idle_contexts.put(context)

        def advance_walker(index: int) -> None:
            context = idle_contexts.get()
            rows = {name: buffer[index, ...] for name, buffer in buffers.items()}
            try:
                self._load_walker(context, state, index)
                self._run_walker(context, schedule, rows, cancel_event)
            except openmm.OpenMMException as error:
                if "NaN" not in str(error):  # some platforms raise when a walker diverges
                    raise
            finally:
                idle_contexts.put(context)

        with ThreadPoolExecutor(thread_count) as executor:
            try:
                list(executor.map(advance_walker, range(len(state))))
            finally:
                cancel_event.set()

    def _load_walker(self, context: openmm.Context, state: WalkerState, index: int) -> None:
        step_count = int(state.step_counts[index])
        context.setPositions(state.positions[index].astype(float))
        context.setVelocities(state.velocities[index].astype(float))
        context.computeVirtualSites()
        context.setStepCount(step_count)  # a CMMotionRemover's phase, on Reference and CPU
        noise = state.seed, int(state.stream), int(state.noise_indices[index]), step_count
        native.integrator.emulate_batch_path(
            context.getIntegrator(), *noise, self._tracks_max_energy
        )

    def _run_walker(
        self,
        context: openmm.Context,
        schedule: Schedule,
        rows: dict[str, Array],
        cancel_event: Event,
    ) -> None:
        """Fills `rows`, which are one walker's views of the buffers."""
        stop_labels = schedule.stop_labels
        stepper = _CancellableStepper(context.getIntegrator(), cancel_event)
        for frame, step_count in enumerate(np.diff(schedule.frame_steps, prepend=0).tolist()):
            if "last_frames" in rows:
                rows["last_frames"][...] = frame
            if not stepper.step(step_count):
                return
            snapshot = context.getState(positions=True, velocities=True, energy=True)
            x = snapshot.getPositions(asNumpy=True)._value
            v = snapshot.getVelocities(asNumpy=True)._value
            rows["energies"][frame] = energy = snapshot.getPotentialEnergy()._value
            rows["kinetic_energies"][frame] = self._masses @ np.square(v).sum(axis=1) / 2
            for name in rows.keys() & {"positions", "velocities"}:
                rows[name][frame] = x if name == "positions" else v
            if "observations" in rows:
                observed = self.observables.evaluate(x)
                rows["observations"][frame] = *observed.values, observed.labels
                if stop_labels and (int(observed.labels) in stop_labels or np.isnan(energy)):
                    break
        rows["end_positions"][:], rows["end_velocities"][:] = x, v

    def _count_evaluations(self, step_counts: Array, frame_counts: Array) -> int:
        return int((step_counts + frame_counts).sum())


class _CancellableStepper:
    """Steps an integrator in chunks that take about _POLL_INTERVAL."""

    def __init__(self, integrator: openmm.Integrator, cancel_event: Event) -> None:
        self._integrator, self._cancel_event, self._chunk_size = integrator, cancel_event, 1

    def step(self, step_count: int) -> bool:
        """Returns False if it was cancelled."""
        while step_count > 0 and not self._cancel_event.is_set():
            chunk_size, start_time = min(step_count, self._chunk_size), time.monotonic()
            self._integrator.step(chunk_size)
            step_count -= chunk_size
            is_fast = time.monotonic() - start_time < _POLL_INTERVAL
            self._chunk_size = 2 * chunk_size if is_fast else max(1, chunk_size // 2)
        return not self._cancel_event.is_set()
