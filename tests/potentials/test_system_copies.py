"""Copies, pickles and stored XML of a System preserve its energy."""

import copy
import pickle

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import create_double_well, create_peptide, create_solvated_peptide
from force_checks import find_nonbonded_force
from openmm import app, unit
from openmmdoob.potentials.serialization import STANDARD_FORCE_TYPES
from openmmdoob.storage.system_xml import decode_system, encode_system
from oracles import assert_close, compute_reference_forces

LATTICE = 0.6 * np.indices((3, 3, 3)).reshape(3, -1).T
POSITIONS = LATTICE + 0.05 * np.sin(np.arange(LATTICE.size)).reshape(-1, 3)


def create_system(force):
    system = openmm.System()
    system.setDefaultPeriodicBoxVectors(*(2 * np.eye(3)))
    for _ in POSITIONS:
        system.addParticle(16)
    system.addForce(force)
    return system


def create_amoeba_force():
    force = openmm.AmoebaVdwForce()
    for index in range(len(POSITIONS)):
        force.addParticle(index, 0.17, 0.46, 0)
    force.setNonbondedMethod(force.CutoffPeriodic)
    force.setCutoffDistance(0.9)
    force.setUseDispersionCorrection(False)
    return force


def create_periodic_drude_force():
    force = openmm.DrudeForce()
    force.addParticle(0, 26, -1, -1, -1, -1.0, 0.001, 1, 1)
    force.setUsesPeriodicBoundaryConditions(True)
    return force


def create_atm_force(inner_force=None):
    force = openmm.ATMForce(0.5, 0.5, 0.1, 0, 0, 100, 50, 0.0625, 1)
    force.addForce(inner_force or create_amoeba_force())
    for displacement in (
        openmm.FixedDisplacement(openmm.Vec3(0.05, 0, 0)),
        openmm.ParticleOffsetDisplacement(2, 2),
    ):
        force.addParticle(displacement)
        displacement.thisown = False  # the force deletes it
    for _ in POSITIONS[2:]:
        force.addParticle()
    return force


def create_cv_force():
    force = openmm.CustomCVForce("2 * vdw")
    force.addCollectiveVariable("vdw", create_amoeba_force())
    return force


def create_many_particle_force():
    """A particle type is an integer in the XML attribute that otherwise names a class."""
    force = openmm.CustomManyParticleForce(2, "distance(p1, p2)")
    for _ in POSITIONS:
        force.addParticle([], -1)
    return force


SERIALIZABLE_FORCE_FACTORIES = [
    create_amoeba_force,
    create_periodic_drude_force,
    create_atm_force,
    create_cv_force,
    create_many_particle_force,
]


@pytest.mark.parametrize("create_force", SERIALIZABLE_FORCE_FACTORIES)
def test_batched_forces_preserve_energy_when_pickled(create_force):
    system = create_system(create_force())
    expected_energies, expected_forces = compute_reference_forces(system, [POSITIONS])
    batched = doob.BatchedForces(system, threads=1)
    for candidate in (batched, pickle.loads(pickle.dumps(batched))):
        energies, forces = candidate(POSITIONS[None])
        assert_close(energies, expected_energies, 1e-12)
        assert_close(forces, expected_forces, 1e-12)


@pytest.mark.parametrize("create_force", SERIALIZABLE_FORCE_FACTORIES)
def test_deserialized_system_and_its_copies_preserve_energy(create_force):
    system = create_system(create_force())
    stored = decode_system(encode_system(system))
    expected = compute_reference_forces(system, [POSITIONS])[0]
    for candidate in (stored, copy.deepcopy(stored), pickle.loads(pickle.dumps(stored))):
        assert_close(compute_reference_forces(candidate, [POSITIONS])[0], expected, 1e-12)


def compute_zero_force(state):
    return 0.0, np.zeros_like(POSITIONS)


def test_python_force_nested_in_atm_force_is_not_serialized_or_deserialized():
    system = create_system(create_atm_force(openmm.PythonForce(compute_zero_force)))
    assert encode_system(system) is None
    with pytest.raises(ValueError, match="PythonForce, which could run code"):
        decode_system(openmm.XmlSerializer.serialize(system).encode())


def test_rejects_stored_setting_without_scalar_setter():
    xml = encode_system(create_system(create_amoeba_force()))
    with pytest.raises(ValueError, match="no setting 'ParticleExclusions'"):
        decode_system(xml.replace(b"UseDispersionCorrection", b"ParticleExclusions"))


class LossyHarmonicPotential:
    """Its pickle resets the spring constant, which no getter of the PythonForce exposes."""

    def __init__(self, spring_constant=1.0):
        self.spring_constant = spring_constant

    def __reduce__(self):
        return LossyHarmonicPotential, ()

    def __call__(self, state):
        positions = state.getPositions(asNumpy=True)._value
        energy = self.spring_constant * np.square(positions).sum() / 2
        return energy, -self.spring_constant * positions


def test_system_with_lossy_pickle_is_evaluated_without_copying():
    system = create_system(openmm.PythonForce(LossyHarmonicPotential(1.001)))
    batched = doob.BatchedForces(system, threads=1)
    assert_close(batched(POSITIONS)[1], -1.001 * POSITIONS, 1e-12)
    with pytest.raises(pickle.PicklingError, match="copy has another energy"):
        pickle.dumps(batched)


def test_transition_and_model_file_preserve_force_settings(tmp_path):
    case = create_double_well()
    force = openmm.AmoebaVdwForce()
    force.addParticle(0, 0.17, 0.46, 0)
    force.setUseDispersionCorrection(False)
    case.system.addForce(force)
    transition = doob.Transition(*case, duration=0.1)
    doob.train(transition, device="cpu", components=1).save(tmp_path / "model.pt")
    for system in (transition.system, doob.load(tmp_path / "model.pt").transition.system):
        stored_force = system.getForce(system.getNumForces() - 1)
        assert stored_force.getUseDispersionCorrection() is False


def create_standard_systems():
    """Every type of STANDARD_FORCE_TYPES, with settings other than its defaults."""
    _, topology, start, _ = create_peptide()
    for files in (["amber19-all.xml", "implicit/gbn2.xml"], ["amber99sb.xml", "amber99_obc.xml"]):
        system = app.ForceField(*files).createSystem(
            topology,
            nonbondedMethod=app.CutoffNonPeriodic,
            nonbondedCutoff=0.6 * unit.nanometer,
            soluteDielectric=2,
        )
        yield system, start
    system, _, positions, _ = create_solvated_peptide(water_model="tip4pew", switchDistance=0.6)
    nonbonded = find_nonbonded_force(system)
    nonbonded.setNonbondedMethod(nonbonded.LJPME)
    nonbonded.setUseDispersionCorrection(False)
    nonbonded.setExceptionsUsePeriodicBoundaryConditions(True)
    nonbonded.addGlobalParameter("scale", 0.3)
    nonbonded.addParticleParameterOffset("scale", 0, 0.1, 0.01, 0.1)
    yield system, positions
    torsion = openmm.RBTorsionForce()
    torsion.addTorsion(0, 5, 13, 26, 1, 2, 3, 4, 5, 6)
    system = create_system(torsion)
    for term_name, atoms, expression in (
        ("Bond", (0, 26), "r"),
        ("Angle", (0, 5, 26), "theta"),
        ("Torsion", (0, 5, 13, 26), "theta"),
    ):
        force = getattr(openmm, f"Custom{term_name}Force")(expression)
        getattr(force, f"add{term_name}")(*atoms, [])
        system.addForce(force)
    for force in system.getForces():
        force.setUsesPeriodicBoundaryConditions(True)
    external, pairs = openmm.CustomExternalForce("x * y"), openmm.CustomNonbondedForce("r^-6")
    for index in range(len(POSITIONS)):
        external.addParticle(index)
        pairs.addParticle([])
    pairs.setNonbondedMethod(pairs.CutoffPeriodic)
    pairs.setUseLongRangeCorrection(True)
    pairs.setUseSwitchingFunction(True)
    pairs.setSwitchingDistance(0.7)
    pairs.addInteractionGroup(range(5), range(5, 20))
    system.addForce(external)
    system.addForce(pairs)
    yield system, POSITIONS


def test_openmm_copies_the_standard_forces_exactly():
    """`is_copyable` relies on this, and skips the energy comparison for these types."""
    covered_types = set()
    for system, positions in create_standard_systems():
        covered_types |= set(map(type, system.getForces()))
        expected = compute_reference_forces(system, [positions])[0]
        assert compute_reference_forces(copy.deepcopy(system), [positions])[0] == expected
    uncovered_names = {
        force_type.__name__ for force_type in set(STANDARD_FORCE_TYPES) - covered_types
    }
    assert all("Barostat" in name for name in uncovered_names)  # these have no energy
