"""The Python wrapper of DoobIntegrator. Its state is in C++, and is serialized as XML."""

import copy
import json
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Self

import numpy as np
import openmm
from openmm import app, unit

from ..chemistry.spanning_tree import build_spanning_tree
from ..core.errors import InputError
from ..core.native import native
from ..core.units import Array, strip_units
from ..core.validation import validate_integer, validate_positive
from ..model.model import PathModel
from ..problem.endpoints import Endpoints
from ..problem.validation import validate_order
from .control import create_integrator_control
from .ownership import find_owner

_api = native.integrator


class ControlledIntegrator(openmm.Integrator):
    """DoobIntegrator for a model in memory. `api.integrator` documents the arguments."""

    def __init__(
        self,
        model: PathModel,
        atoms: Iterable[Any] | None = None,
        kind: str = "guided",
        deterministic: bool = False,
    ) -> None:
        model.check_kind(kind, deterministic)
        problem = model.transition
        atom_count = len(problem.solute)
        if atoms is None and problem.solute[-1] >= atom_count and kind == "guided":
            # The solute was not first in the training System, so a search could match another copy.
            atoms = problem.solute.tolist()
        particles = [] if atoms is None else _validate_particles(atoms, atom_count)
        control = create_integrator_control(model, kind, noisy=not deterministic)
        self.this = _create_native_integrator(
            control, particles, problem.temperature, problem.friction, problem.step_size
        )

    @classmethod
    def withoutModel(
        cls, temperature: Any, friction: Any, stepSize: Any, duration: Any, order: int = 2
    ) -> Self:
        """Creates an integrator for a control from `add_torch_force` or `setControlForceGroup`.

        The arguments are Quantities, or numbers in K, 1/ps and ps.
        """
        control = {
            "duration": validate_positive(duration, unit.picosecond, "duration"),
            "order": validate_order(order),
        }
        integrator = cls.__new__(cls)
        integrator.this = _create_native_integrator(
            control,
            particles=[],
            temperature=validate_positive(temperature, unit.kelvin, "temperature"),
            friction=validate_positive(friction, unit.picosecond**-1, "friction"),
            step_size=validate_positive(stepSize, unit.picosecond, "stepSize"),
        )
        return integrator

    @classmethod
    def cast(cls, integrator: openmm.Integrator) -> Self:
        """Returns a view of a base-class Integrator from XmlSerializer or CompoundIntegrator.

        The view of a CompoundIntegrator's member keeps that compound alive.
        """
        if not isinstance(integrator, openmm.Integrator) or not _api.is_doob_integrator(integrator):
            raise InputError(
                f"this {type(integrator).__name__} is not a DoobIntegrator, or was deleted with "
                "its CompoundIntegrator"
            )
        view = cls.__new__(cls)
        view.this = integrator.this
        view._owner = find_owner(integrator)
        return view

    @property
    def this(self) -> Any:
        """SWIG's pointer, which every method reads. A CompoundIntegrator can delete its target."""
        pointer, address, instance_id = self._handle
        if _api.find_instance_id(address) != instance_id:
            raise InputError(
                "this DoobIntegrator was deleted with the CompoundIntegrator that it was added to. "
                "Keep a reference to that CompoundIntegrator"
            )
        return pointer

    @this.setter
    def this(self, pointer: Any) -> None:
        self._handle = pointer, int(pointer), _api.find_instance_id(int(pointer))

    def __copy__(self) -> Self:
        """Unlike OpenMM's `__copy__`, this skips the attributes that refer to the C++ object."""
        duplicate = self.cast(openmm.XmlSerializer.clone(self))
        attributes = {
            name: value for name, value in vars(self).items() if name not in ("_handle", "_owner")
        }
        duplicate.__dict__.update(copy.deepcopy(attributes))
        return duplicate

    def startPath(self, channel: int | None = None) -> None:
        """Starts a path at the next step. By default, `channel` is drawn by the model's weights."""
        if channel is None:
            channel = -1
        else:
            channel = validate_integer(channel, "channel", 0, self.getNumChannels() - 1)
        _api.start_path(self, channel, self._prepare_path() if self.hasModel() else [])

    def getPathSteps(self) -> int:
        """Returns the number of steps in a path at the current step size."""
        return _api.get_path_step_count(self)

    def getStepsLeft(self) -> int:
        """Returns the number of remaining steps in the active path, or 0 if there is none."""
        return _api.get_remaining_step_count(self)

    def getDuration(self) -> unit.Quantity:
        return _api.get_control(self).duration * unit.picosecond

    def getNumChannels(self) -> int:
        return _api.get_channel_count(self)

    def getKind(self) -> str:
        """Returns the kind of path, "guided" or "gaussian". Neither is the exact ensemble."""
        return "gaussian" if _api.get_control(self).is_gaussian else "guided"

    def getOrder(self) -> int:
        """Returns 2 for LangevinMiddle dynamics, and 1 for Brownian."""
        return _api.get_control(self).order

    def hasModel(self) -> bool:
        return _api.get_control(self).has_guide

    def getAtoms(self) -> list[int]:
        """Returns the particle index in the Context's System of each of the model's atoms."""
        return _api.get_particle_indices(self)

    def isPathActive(self) -> bool:
        return self.getStepsLeft() > 0

    def isInStartState(self) -> bool:
        endpoints = self._get_endpoints()
        return bool(endpoints.is_in_start_state(self._get_solute_positions(endpoints.start)))

    def isInEndState(self) -> bool:
        """Returns whether the System is in the end state and `getFaults()` is empty."""
        endpoints = self._get_endpoints()
        return bool(endpoints.has_arrived(self._get_solute_positions(endpoints.end)))

    def getFaults(self) -> list[str]:
        """Lists the stereocenters and peptide bonds that are inverted relative to the end."""
        endpoints = self._get_endpoints()
        positions = self._get_solute_positions(endpoints.end)
        return endpoints.stereochemistry.list_inversions(positions, endpoints.end)

    def getChannel(self) -> int | None:
        """Returns the channel of the active or most recent path, or None before the first path."""
        channel = _api.get_channel(self)
        return None if channel < 0 else channel

    def getPathTime(self) -> unit.Quantity:
        return _api.get_path_time(self) * unit.picosecond

    def getLogWeight(self) -> float:
        """Returns the path's Girsanov log weight so far: log(P_unbiased / P_steered)."""
        return _api.get_path_statistics(self).log_weight

    def getControlCost(self) -> float:
        """Returns the path's control cost so far, in nats."""
        return _api.get_path_statistics(self).control_cost

    def getControlForceGroup(self) -> int | None:
        group = _api.get_control_force_group(self)
        return None if group < 0 else group

    def setControlForceGroup(self, group: int | None) -> None:
        """Uses the System's forces in `group` as the control, instead of the model's guide.

        They then act only during a path, and are excluded from the integration force groups. The
        integrator updates their global parameters `doob_time` (ps) and `doob_channel`, if defined.
        Call it before creating the Simulation.
        """
        group = -1 if group is None else validate_integer(group, "group", 0, 31)
        _api.set_control_source(self, group, False)

    def getTemperature(self) -> unit.Quantity:
        return _api.get_temperature(self) * unit.kelvin

    def setTemperature(self, temperature: Any) -> None:
        _api.set_temperature(self, strip_units(temperature, unit.kelvin, "temperature"))

    def getFriction(self) -> unit.Quantity:
        return _api.get_friction(self) / unit.picosecond

    def setFriction(self, friction: Any) -> None:
        _api.set_friction(self, strip_units(friction, unit.picosecond**-1, "friction"))

    def getRandomNumberSeed(self) -> int:
        return _api.get_seed(self)

    def setRandomNumberSeed(self, seed: int) -> None:
        """Takes effect when a Context is created. With `seed` 0, each gets a unique seed."""
        _api.set_seed(self, validate_integer(seed, "seed", -(2**31), 2**31 - 1))

    def _prepare_path(self) -> Array:
        """Sets or validates the start positions, and returns the indices of the guided atoms.

        For a guided path, equivalent atoms are permuted to match the model's start structure.
        """
        endpoints = self._get_endpoints()
        guided_atoms = _api.get_control(self).guided_atoms
        if self.getKind() == "gaussian":
            # The path's first draw sets the mobile atoms. This also sets the fixed ones.
            _api.set_solute_positions(self, endpoints.start.tolist())
            return np.array(guided_atoms)
        positions = self._get_solute_positions(endpoints.start)
        self._check_start_positions(positions, endpoints)
        return endpoints.molecule.match_heavy_atoms(positions, endpoints.start)[guided_atoms]

    def _check_start_positions(self, positions: Array, endpoints: Endpoints) -> None:
        if len(positions) > 1 and not positions.any():
            raise InputError("all positions are 0: set the Context's positions before startPath()")
        if endpoints.is_in_start_state(positions):
            return
        if self.isInEndState():
            raise InputError(
                "the System is already in the end state. Reset its positions with setPositions or "
                "setState before startPath()"
            )
        rmsd = float(endpoints.molecule.compute_rmsd(positions, endpoints.start))
        if not rmsd <= endpoints.max_start_rmsd:  # also rejects NaN
            raise InputError(
                f"the heavy-atom RMSD from the model's start structure is {rmsd:.3f} nm, "
                f"but a path must begin within {endpoints.max_start_rmsd:.3f} nm"
            )

    def _get_endpoints(self) -> Endpoints:
        if not self.hasModel():
            raise InputError("an integrator without a model has no states")
        return _parse_endpoints(_api.get_control(self).endpoints_json)

    def _get_solute_positions(self, reference: Array) -> Array:
        """Returns the positions of the model's atoms in nm, unwrapped if the System is periodic.

        In a fixed frame, unwrapping selects the images nearest to `reference`, (atoms, 3).
        """
        is_periodic = _api.is_periodic(self)
        ancestors = _build_ancestor_table(self._get_endpoints()) if is_periodic else np.empty(0)
        return _api.get_solute_positions(self, ancestors, reference)


# Pickles from release 0.1.0 store this module and name as the class.
DoobIntegrator = ControlledIntegrator


def _create_native_integrator(
    control: dict[str, Any],
    particles: list[int],
    temperature: float,
    friction: float,
    step_size: float,
) -> Any:
    """Returns the SWIG pointer of a new integrator. XmlSerializer gives it ownership."""
    xml = _api.create_xml(control, particles, temperature, friction, step_size)
    return openmm.XmlSerializer.deserialize(xml).this


def _validate_particles(atoms: Iterable[Any], atom_count: int) -> list[int]:
    """Converts the `atoms` argument to `atom_count` distinct particle indices."""
    if not isinstance(atoms, Iterable):
        raise InputError(f"atoms must be a list of particles, not {type(atoms).__name__}")
    indices = (atom.index if isinstance(atom, app.Atom) else atom for atom in atoms)
    particles = [validate_integer(index, "an index in atoms", 0, 2**31 - 1) for index in indices]
    if len(particles) != atom_count or len(set(particles)) != atom_count:
        raise InputError(
            f"atoms must list a different particle for each of the model's {atom_count} atoms, "
            f"but it has {len(particles)} entries for {len(set(particles))} particles"
        )
    return particles


@lru_cache(maxsize=4)
def _parse_endpoints(endpoints_json: str) -> Endpoints:
    return Endpoints.from_json(json.loads(endpoints_json))


@lru_cache(maxsize=4)
def _build_ancestor_table(endpoints: Endpoints) -> Array:
    return build_spanning_tree(np.array([endpoints.start, endpoints.end]))[0]
