"""Transitions in a periodic box of water."""

import json
from dataclasses import replace
from functools import partial

import mdtraj
import numpy as np
import openmm
import openmmdoob as doob
import pytest
from cases import (
    PHI,
    create_argon_pair,
    create_peptide,
    create_solvated_peptide,
    perturb_positions,
    replace_problem_fields,
)
from openmm import app, unit
from openmmdoob.chemistry.selections import find_solute, resolve_selection
from openmmdoob.chemistry.topology import extract_subtopology
from openmmdoob.potentials.system_properties import read_box
from openmmdoob.problem.implicit_solvent import create_implicit_solvent_system
from openmmdoob.problem.options import PreparationOptions, SolventEquilibrationOptions
from openmmdoob.sampling import controlled
from openmmdoob_arguments import main
from oracles import (
    KT,
    assert_close,
    assert_mean,
    compute_dihedrals,
    compute_reference_forces,
    get_masses,
)


@pytest.fixture
def short_equilibration(monkeypatch):
    solvent = SolventEquilibrationOptions(
        barostat_time=0.6, heating_time=0.3, decorrelation_time=0.05
    )
    create_options = partial(PreparationOptions, solvent=solvent)
    monkeypatch.setattr("openmmdoob.api.transition.PreparationOptions", create_options)


@pytest.fixture(scope="module")
def guided_paths(solvated_model):
    return doob.sample(solvated_model, 16, stride=50)


@pytest.mark.parametrize(("family", "water_model"), [("amber14", "tip4pew"), ("amber19", "tip3p")])
def test_implicit_solvent_system_matches_openmm_gbn2(family, water_model):
    case = create_solvated_peptide(water_model=water_model, ionic_strength=0.5)
    force_field = app.ForceField(f"{family}-all.xml", f"{family}/{water_model}.xml")
    system = force_field.createSystem(case.topology, app.PME, 0.7, app.HBonds)
    solute = find_solute(case.topology, None)
    assert solute.tolist() == list(range(len(case.start) - 22, len(case.start)))
    solute_system = create_implicit_solvent_system(
        system, solute, extract_subtopology(case.topology, solute), use_generalized_born=True
    )
    expected_system = create_peptide(
        f"{family}-all.xml", "implicit/gbn2.xml", constraints=app.HBonds
    ).system
    assert solute_system.getNumConstraints() == 12
    assert not solute_system.usesPeriodicBoundaryConditions()
    x = perturb_positions(case.end, 3)
    _, forces = compute_reference_forces(solute_system, x)
    _, expected_forces = compute_reference_forces(expected_system, x)
    assert_close(forces, expected_forces, 1e-9)


def test_guided_paths_reach_end_state_in_full_system(solvated_model, guided_paths):
    problem = solvated_model.transition
    assert guided_paths.positions.shape == (16, 11, problem.system.getNumParticles(), 3)
    assert solvated_model.mean_paths().shape == (1, 501, 22, 3)
    phi = compute_dihedrals(guided_paths.positions[:, -1], problem.solute[list(PHI)])[:, 0]
    assert guided_paths.reached.mean() > 0.85
    assert (np.abs(phi[guided_paths.reached] - 60) < 45).all()
    assert_mean(guided_paths.temperatures.mean(axis=1), 300, resolution=20)
    np.testing.assert_allclose(
        guided_paths.energies[0, :3],
        compute_reference_forces(problem.system, guided_paths.positions[0, :3])[0],
        atol=0.5,
    )
    np.testing.assert_allclose(guided_paths.to_mdtraj(0).unitcell_lengths, 1.6)


def test_gaussian_paths_contain_only_solute(solvated_model):
    paths = doob.sample(solvated_model, 3, "gaussian", stride=100)
    assert paths.to_mdtraj(0).n_atoms == 22 and paths.reached.all()


def test_context_sampler_matches_batched_sampler(solvated_model, monkeypatch):
    process = replace(solvated_model.mixture.process, duration=0.1)
    short_model = replace(
        solvated_model,
        transition=solvated_model.transition.with_duration(0.1),
        mixture=replace(solvated_model.mixture, process=process),
    )
    expected = doob.sample(short_model, 2, stride=5)
    monkeypatch.setattr(controlled, "needs_contexts", lambda _: True)
    actual = doob.sample(short_model, 2, stride=5)
    np.testing.assert_allclose(actual.positions[:, :4], expected.positions[:, :4], atol=1e-3)


def test_model_file_and_export_preserve_box(solvated_model, guided_paths, tmp_path):
    model_path = tmp_path / "model.pt"
    solvated_model.save(model_path)
    options = ["--paths", "2", "--stride", "50", "--out", str(tmp_path)]
    assert main(["sample", str(model_path), *options]) == 0
    doob.load_paths(tmp_path).export(tmp_path, "dcd")
    trajectory = mdtraj.load(tmp_path / "guided_0001.dcd", top=tmp_path / "topology.pdb")
    np.testing.assert_allclose(trajectory.xyz, guided_paths.positions[1], atol=1e-5)
    np.testing.assert_allclose(trajectory.unitcell_lengths, 1.6, atol=1e-5)
    assert json.loads((tmp_path / "summary.json").read_text())["faulty"] == 0


def test_integrator_matches_guided_control_cost(solvated_model, guided_paths):
    problem = solvated_model.transition
    integrator = doob.DoobIntegrator(solvated_model)
    integrator.setRandomNumberSeed(1)
    platform = openmm.Platform.getPlatformByName("CPU")
    context = openmm.Context(problem.system, integrator, platform, {"Threads": "1"})
    context.setPositions(problem.positions)
    context.setVelocitiesToTemperature(300, 1)
    assert integrator.isInStartState() and integrator.getAtoms() == problem.solute.tolist()
    integrator.startPath()
    integrator.step(integrator.getPathSteps())
    assert integrator.isInEndState() and not integrator.getFaults()
    assert (
        abs(integrator.getControlCost() - guided_paths.costs.mean()) < 4 * guided_paths.costs.std()
    )


def test_exact_paths_follow_unbiased_langevin_dynamics(solvated_model):
    """Solves the steps for their noise, with forces from an OpenMM Context. It must be thermal."""
    problem = solvated_model.transition
    phi_atoms = tuple(problem.solute[list(PHI)])
    endpoints = replace(
        problem.endpoints,
        start_state=doob.TorsionRanges({phi_atoms: (-180, -35)}),
        end_state=doob.TorsionRanges({phi_atoms: (35, 110)}),
    )
    model = replace_problem_fields(solvated_model, endpoints=endpoints)
    with pytest.warns(UserWarning, match="have not converged"):
        paths = doob.sample(model, 4, "exact", max_evaluations=6e4)
    phi = compute_dihedrals(paths.positions[:, [0, -1]], phi_atoms).reshape(4, 2)
    assert (phi[:, 0] < -35).all() and (phi[:, 1] > 35).all() and not paths.converged

    unconstrained_atoms = problem.solute[[4, 5, 14, 15]]  # the carbonyl groups
    x = paths.positions[0].astype(float)
    dt = problem.step_size
    decay = np.exp(-problem.friction * dt)
    masses = get_masses(problem.system)[unconstrained_atoms, None]
    # Each second difference of x contains the noise of two steps, so every other one is
    # independent. Its variance is the same for a segment that was shot backward in time.
    _, forces = compute_reference_forces(problem.system, x[1:-1:2])
    kicks = dt * forces[:, unconstrained_atoms] / masses
    velocities = np.diff(x[:, unconstrained_atoms], axis=0) / dt
    noise_sums = 2 * ((velocities[1:] - decay * velocities[:-1])[::2] - (1 + decay) / 2 * kicks)
    normalized_noise = noise_sums / np.sqrt(2 * KT * (1 - decay**2) / masses)
    assert_mean(np.square(normalized_noise).ravel(), 1, resolution=0.15)


def test_accepts_wrapped_endpoints_with_different_solvent(solvated_model, short_equilibration):
    case = create_solvated_peptide()
    end = np.concatenate([case.start[:-22][::-1], case.end]) % 1.6
    transition = doob.Transition(case.system, case.topology, case.start % 1.6, end)
    expected = solvated_model.transition
    assert transition.endpoints.molecule.compute_rmsd(transition.end, expected.end) < 2e-3
    assert transition.duration == 2


def test_barostat_equilibrates_box_and_selection_restricts_heavy_mask(short_equilibration):
    case = create_solvated_peptide()
    case.system.addForce(openmm.MonteCarloBarostat(5000, 300))
    transition = doob.Transition(*case, solute="resname ALA NME or (resname ACE and name C)")
    assert transition.box[0, 0] < 1.59 and read_box(case.system)[0, 0] == 1.6
    assert len(transition.solute) == 22 and transition.endpoints.molecule.heavy_mask.sum() == 8
    assert "Barostat" not in openmm.XmlSerializer.serialize(transition.system)


def test_accepts_periodic_system_without_solvent():
    transition = doob.Transition(*create_argon_pair(3 * np.eye(3)), duration=0.4, step_size=0.008)
    assert transition.solute.tolist() == [0, 1]
    assert transition.endpoints.distance == pytest.approx(0.2, abs=1e-3)


def test_rejects_molecule_separation_over_half_box():
    with pytest.raises(doob.InputError, match="over half of the periodic box"):
        doob.Transition(*create_argon_pair(1.5 * np.eye(3)), duration=0.4, step_size=0.008)


def test_ligand_without_topology_bonds_uses_system_bonds(short_equilibration):
    case, topology = create_solvated_peptide(), app.Topology()
    chain = topology.addChain()
    for water in list(case.topology.residues())[:-3]:
        residue = topology.addResidue("HOH", chain)
        for atom in water.atoms():
            topology.addAtom(atom.name, atom.element, residue)
    residue = topology.addResidue("LIG", chain)
    for atom in list(case.topology.atoms())[-22:]:
        topology.addAtom(atom.name, atom.element, residue)
    transition = doob.Transition(*case._replace(topology=topology))
    assert len(transition.solute) == 22 and len(transition.endpoints.stereochemistry.amides) == 2


def test_committor_accepts_wrapped_positions(solvated_model, guided_paths):
    endpoints = guided_paths.positions[guided_paths.reached][0, [0, -1]]
    assert doob.committor(solvated_model, (endpoints + 1.5) % 1.6, shots=2).tolist() == [0, 1]


def test_selection_types_resolve_to_same_indices():
    topology = create_solvated_peptide().topology
    *_, chain = topology.chains()
    selections = [
        "not water",
        chain,
        chain.residues(),
        list(chain.atoms()),
        np.arange(-22, 0) + topology.getNumAtoms(),
    ]
    assert len({tuple(resolve_selection(selection, topology)) for selection in selections}) == 1


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"end": np.zeros((30, 3))}, "must contain the solute's 22 atoms"),
        ({"solute": "resname LIG"}, "'resname LIG' selects no atom"),
        ({"solute": "what is this"}, "as an mdtraj selection"),
        ({"solute": [10**6]}, "indices must be from 0 to .*, not 1000000"),
        ({"end_state": doob.TorsionRanges({(0, 1, 2, 3): (0, 9)})}, "HOH .* not in the solute"),
    ],
)
def test_rejects_invalid_argument(overrides, message):
    with pytest.raises(doob.InputError, match=message):
        doob.Transition(**create_solvated_peptide()._asdict() | overrides)


def test_rejects_end_larger_than_box():
    _, topology, extended, coiled = create_peptide(residue_count=5)
    topology.setUnitCellDimensions((1.9, 1.9, 1.9))
    system = app.ForceField("amber14-all.xml").createSystem(topology, app.PME, 0.7)
    with pytest.raises(doob.InputError, match="would contact its periodic images"):
        doob.Transition(system, topology, coiled, extended)


def test_accepts_dummy_atom_coincident_with_parent():
    """The box contains one water, which is enough to select generalized Born for the solute."""
    _, topology, start, end = create_peptide()
    modeller = app.Modeller(topology, start * unit.nanometer)
    force_field = app.ForceField("amber14-all.xml", "amber14/tip3p.xml")
    modeller.addSolvent(force_field, boxSize=openmm.Vec3(2, 2, 2))
    modeller.delete(list(modeller.topology.residues())[4:])
    topology, positions = modeller.topology, np.array(modeller.positions._value)
    system = force_field.createSystem(topology, app.PME, 0.9, app.HBonds)
    parent, dummy = 18, system.addParticle(0)
    system.setVirtualSite(dummy, openmm.TwoParticleAverageSite(parent, 16, 1, 0))
    nonbonded = next(f for f in system.getForces() if isinstance(f, openmm.NonbondedForce))
    nonbonded.addParticle(0.1, 0.3, 0)
    for atom in range(len(start)):
        nonbonded.addException(atom, dummy, 0, 1, 0)
    residue = topology.addResidue("DUM", topology.addChain())
    topology.addBond(
        topology.addAtom("DU", app.element.carbon, residue), list(topology.atoms())[parent]
    )
    transition = doob.Transition(
        system, topology, np.vstack([positions, positions[parent]]), np.vstack([end, end[parent]])
    )
    assert dummy in transition.solute
    np.testing.assert_allclose(transition.positions[dummy], transition.positions[parent], atol=1e-6)
    assert np.isfinite(compute_reference_forces(system, [transition.positions])[0]).all()
