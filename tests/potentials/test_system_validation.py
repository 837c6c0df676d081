"""Systems that OpenMM rejects or that need another integrator, and shared global parameters."""

import copy

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import create_peptide, create_solvated_peptide, replace_problem_fields
from force_checks import find_nonbonded_force
from openmmdoob.potentials.subsystems import create_constant_volume_system
from openmmdoob.potentials.system_properties import read_box
from oracles import compute_reference_forces, create_reference_context, get_positions


def add_drude_force(system, wrap_force=lambda force: force):
    force = openmm.DrudeForce()
    force.addParticle(0, 1, -1, -1, -1, -1.0, 0.001, 1, 1)
    system.addForce(wrap_force(force))


def add_nested_drude_force(system):
    def wrap_force(force):
        collective_variable = openmm.CustomCVForce("drude")
        collective_variable.addCollectiveVariable("drude", force)
        atm_force = openmm.ATMForce("u0")
        atm_force.addForce(collective_variable)
        for _ in range(system.getNumParticles()):
            atm_force.addParticle()
        return atm_force

    add_drude_force(system, wrap_force)


@pytest.mark.parametrize(
    ("modify_system", "message"),
    [
        (add_drude_force, "DrudeForce requires a Drude integrator"),
        (add_nested_drude_force, "DrudeForce requires a Drude integrator"),
        (lambda system: system.addForce(openmm.AndersenThermostat(300, 1)), "AndersenThermostat"),
        (lambda system: system.addForce(openmm.RPMDMonteCarloBarostat(1)), "RPMDIntegrator"),
    ],
)
def test_rejects_system_that_requires_another_integrator(modify_system, message):
    case = create_peptide()
    modify_system(case.system)
    with pytest.raises(doob.InputError, match=message):
        doob.Transition(*case)
    with pytest.raises(openmm.OpenMMException, match=message):
        create_reference_context(case.system, doob.DoobIntegrator.withoutModel(300, 1, 0.001, 1))


def test_stored_drude_model_loads_but_rejects_dynamics(model, tmp_path):
    system = copy.deepcopy(model.transition.system)
    add_drude_force(system)
    replace_problem_fields(model, system=system).save(tmp_path / "model.pt")
    loaded = doob.load(tmp_path / "model.pt")
    np.testing.assert_array_equal(loaded.mean_paths(), model.mean_paths())
    for run_job in (lambda: doob.sample(loaded, 1), lambda: doob.rate(loaded)):
        with pytest.raises(doob.InputError, match="requires a Drude integrator"):
            run_job()


def test_accepts_drude_force_without_particles():
    system, _, start, _ = create_peptide()
    system.addForce(openmm.DrudeForce())
    integrator = doob.DoobIntegrator.withoutModel(300, 1, 0.001, 1)
    context = create_reference_context(system, integrator)
    context.setPositions(start)
    integrator.step(2)
    assert np.isfinite(get_positions(context)).all()


def create_parameter_force(name, default_value):
    force = openmm.CustomExternalForce(f"{name} * x")
    force.addGlobalParameter(name, default_value)
    force.addParticle(0)
    return force


def constrain_massless_atom(system):
    system.setParticleMass(0, 0)
    system.addConstraint(0, 1, 0.109)


def duplicate_constraint(system):
    system.addConstraint(0, 1, 0.109)
    system.addConstraint(1, 0, 0.109)


def add_conflicting_fused_forces(system):
    system.addForce(create_parameter_force("scale", 1))
    system.addForce(create_parameter_force("scale", 2))


def add_conflicting_pooled_force(system):
    system.addForce(create_parameter_force("scale", 1))
    system.addForce(openmm.PythonForce(compute_parameter_energy, {"scale": 2}))


@pytest.mark.parametrize(
    ("modify_system", "message"),
    [
        (constrain_massless_atom, "massless particle"),
        (duplicate_constraint, "two constraints"),
        (lambda system: system.addConstraint(3, 3, 0.1), "to itself"),
        (lambda system: system.addConstraint(3, 99, 0.1), "Illegal particle index"),
        (add_conflicting_fused_forces, "different default values"),
        (add_conflicting_pooled_force, "different default values"),
        (lambda system: system.addForce(openmm.MonteCarloBarostat(1, 300)), "non-periodic"),
    ],
)
def test_rejects_system_that_openmm_rejects(modify_system, message):
    case = create_peptide()
    modify_system(case.system)
    with pytest.raises(openmm.OpenMMException, match=message):
        create_reference_context(case.system)
    with pytest.raises(doob.InputError, match=message):
        doob.BatchedForces(case.system)
    with pytest.raises(doob.InputError, match=message):
        doob.Transition(*case)


def compute_parameter_energy(state):
    forces = np.zeros_like(state.getPositions(asNumpy=True)._value)
    return 100 * sum(dict(state.getParameters()).values()), forces


@pytest.mark.parametrize("create_case", [create_peptide, create_solvated_peptide])
def test_python_force_reads_global_parameters_of_all_forces(create_case):
    system, _, start, _ = create_case()
    system.addForce(create_parameter_force("scale", 3))
    find_nonbonded_force(system).addGlobalParameter("unused", 5)
    if system.usesPeriodicBoundaryConditions():
        system.addForce(openmm.MonteCarloBarostat(7, 300))
    system.addForce(openmm.PythonForce(compute_parameter_energy))
    batched = doob.BatchedForces(system, threads=1)
    assert batched.pooled == ["PythonForce"]
    expected = compute_reference_forces(system, [start])[0][0]
    assert batched(start)[0] == pytest.approx(expected, 1e-10)
    assert batched(start.astype(np.float32))[0] == pytest.approx(expected, abs=2)
    without_barostat = create_constant_volume_system(system, read_box(system))
    energy = compute_reference_forces(without_barostat, [start])[0][0]
    assert energy == pytest.approx(expected, 1e-10)


def test_validation_preserves_reference_platform_random_state():
    system, _, start, _ = create_peptide()
    other_system = create_peptide().system
    other_system.addForce(openmm.AndersenThermostat(300, 1))

    def run_simulation(callback):
        integrator = openmm.LangevinMiddleIntegrator(300, 1, 0.001)
        integrator.setRandomNumberSeed(1)
        context = create_reference_context(system, integrator)
        context.setPositions(start)
        integrator.step(3)
        callback()
        integrator.step(3)
        return get_positions(context)

    np.testing.assert_array_equal(
        run_simulation(lambda: doob.BatchedForces(other_system)), run_simulation(lambda: None)
    )
