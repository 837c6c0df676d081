"""Preparation of a nonperiodic molecular transition, and validation of its arguments."""

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import PHI, PSI, apply_random_rigid_motion, create_double_well, create_peptide
from openmm import app, unit
from oracles import KT, assert_mean, compute_dihedrals, create_reference_context, get_positions

METHYL_HYDROGENS = [[1, 2, 3], [11, 12, 13], [19, 20, 21]]


def test_endpoints_match_openmm_minimizer(flexible_model):
    case, problem = create_peptide(), flexible_model.transition
    context = create_reference_context(case.system)
    for positions, endpoint in ((case.start, problem.start), (case.end, problem.end)):
        context.setPositions(positions)
        openmm.LocalEnergyMinimizer.minimize(context, 0.01)
        expected = compute_dihedrals(get_positions(context), PHI, PSI)
        np.testing.assert_allclose(compute_dihedrals(endpoint, PHI, PSI), expected, atol=1)


def test_end_is_invariant_under_rigid_motion_and_relabeling(model):
    system, topology, start, end = create_peptide(constraints=app.HBonds)
    end = apply_random_rigid_motion(end, seed=1)
    permutations = [1, 2, 0], [0, 2, 1], [2, 1, 0]
    for hydrogens, permutation in zip(METHYL_HYDROGENS, permutations, strict=True):
        end[hydrogens] = end[hydrogens][permutation]
    transition = doob.Transition(system, topology, start, end)
    np.testing.assert_allclose(transition.end, model.transition.end, atol=2e-3)


def test_default_step_size_depends_on_constraints(model, flexible_model):
    assert (model.transition.step_size, flexible_model.transition.step_size) == (0.002, 0.001)
    assert model.transition.duration == flexible_model.transition.duration == 1


def test_converts_quantities_to_md_units():
    system, topology, start, end = create_double_well()
    transition = doob.Transition(
        system,
        topology,
        10 * start * unit.angstrom,
        end * unit.nanometer,
        310 * unit.kelvin,
        2000 / unit.nanosecond,
        1500 * unit.femtosecond,
        3 * unit.femtosecond,
    )
    actual = transition.temperature, transition.friction, transition.duration, transition.steps
    assert actual == pytest.approx((310, 2, 1.5, 500))
    np.testing.assert_allclose(transition.start, [[-0.2, 0, 0]], atol=1e-4)


def test_start_positions_are_boltzmann_distributed_in_start_state():
    case, radius = create_double_well(), 0.04
    transition = doob.Transition(*case, start_state=doob.RMSDBall(radius))
    # Paths from the same initial configuration are correlated, so each one starts a single path.
    path_count = len(transition.initial_configurations)
    paths = doob.sample(doob.train(transition), path_count, stride=10**6)
    squared_displacements = ((paths.positions[:, 0, 0] - case.start) ** 2).sum(axis=1)

    x, y, z = np.random.default_rng(0).uniform(-radius, radius, (3, 10**6))
    squared_radii = x**2 + y**2 + z**2
    energies = 30 * ((x / 0.2 - 1) ** 2 - 1) ** 2 + 4000 * (y**2 + z**2)
    weights = np.exp(-energies / KT) * (squared_radii < radius**2)
    expected = np.average(squared_radii, weights=weights)
    assert squared_displacements.max() <= 1.001 * radius**2
    assert_mean(squared_displacements, expected, resolution=0.25 * expected)


def reflect_end(case):
    return case._replace(end=case.end * [1, 1, -1])


def add_thermostat(case):
    case.system.addForce(openmm.AndersenThermostat(300, 1))
    return case


def exceed_atom_limit(case):
    *_, residue = case.topology.residues()
    for _ in range(5000):
        case.system.addParticle(1)
        case.topology.addAtom("H", app.element.hydrogen, residue)
    return case


@pytest.mark.parametrize(
    ("modify_case", "message"),
    [
        (lambda case: case._replace(system="system.xml"), "must be an openmm.System"),
        (lambda case: case._replace(end=case.end[:-1]), "each of the System's 22 atoms"),
        (lambda case: case._replace(end=10 * case.end), "positions are in nm"),
        (lambda case: case._replace(end=case.end[::-1]), "atom order"),
        (lambda case: case._replace(start=case.start * np.nan), "atom CH3 of ACE 1 .* not finite"),
        (
            lambda case: case._replace(end=apply_random_rigid_motion(case.start, seed=0)),
            r"same heavy-atom structure \(RMSD \S+ nm, below 0.005 nm\)",
        ),
        (reflect_end, "stereoisomers: the stereocentre at atom CA of ALA 2"),
        (add_thermostat, "AndersenThermostat"),
        (exceed_atom_limit, "5,022 atoms exceeds the limit"),
    ],
)
def test_rejects_invalid_system_or_structure(modify_case, message):
    with pytest.raises(doob.InputError, match=message):
        doob.Transition(*modify_case(create_peptide()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": -300}, "temperature must be a positive number"),
        ({"temperature": 300 * unit.nanometer}, "temperature needs units like kelvin"),
        ({"friction": 0}, "friction must be a positive number"),
        ({"duration": float("nan")}, "duration must be a positive number"),
        ({"duration": 1e6}, "a path takes from 50 to 1,000,000"),
        ({"step_size": 0.01}, "diverges at a step_size of 0.01 ps"),
        ({"end_state": 0.05}, "must be an RMSDBall or TorsionRanges"),
        ({"end_state": doob.TorsionRanges({(4, 6, 8, 22): (0, 9)})}, "refers to atom 22"),
    ],
)
def test_rejects_invalid_option(options, message):
    with pytest.raises(doob.InputError, match=message):
        doob.Transition(*create_peptide(), **options)
