"""The Systems that the tests use, and functions that derive variants of a trained model."""

import random
from dataclasses import fields, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import openmm
import openmmdoob as doob
from openmm import app, unit
from openmmdoob.chemistry.molecule import Molecule
from openmmdoob.model.guide import GAIN_NAMES, Guide
from openmmdoob.model.matrices import DiagonalMatrices
from openmmdoob.model.mixture import Mixture
from openmmdoob.model.reference_process import ReferenceProcess
from openmmdoob.problem.identity import create_identity
from openmmdoob.problem.molecular import MolecularProblem, SolvatedProblem
from openmmdoob.structures.peptide_builder import C5, C7AX, alanine_peptide
from scipy.spatial.transform import Rotation

TRICLINIC = np.array([[3.0, 0, 0], [1, 2.8, 0], [-1, 1.2, 2.6]])
PHI, PSI = (4, 6, 8, 14), (6, 8, 14, 16)


MUELLER_BROWN = (
    "-200*exp(-(x-1)^2 - 10*y^2) - 100*exp(-x^2 - 10*(y-0.5)^2)"
    "- 170*exp(-6.5*(x+0.5)^2 + 11*(x+0.5)*(y-1.5) - 6.5*(y-1.5)^2)"
    "+ 15*exp(0.7*(x+1)^2 + 0.6*(x+1)*(y-1) + 0.7*(y-1)^2)"
)
TWO_CHANNELS = (
    "x^6 + y^6 + 2*exp(-12*(x^2+y^2)) - exp(-12*((x+0.5)^2+y^2)) - exp(-12*((x-0.5)^2+y^2))"
)


def create_mueller_brown():
    start, end = (-0.55828035, 1.44169), (0.62361133, 0.02804632)
    return doob.Transition.from_expression(
        MUELLER_BROWN, start, end, noise=5, duration=0.0275, step_size=1e-4, radius=0.1
    )


def create_two_channels(extra_energy="0"):
    energy = f"{TWO_CHANNELS} + {extra_energy}"
    return doob.Transition.from_expression(
        energy, (-0.5, 0), (0.5, 0), noise=0.1, duration=1, step_size=1e-3, radius=0.1
    )


def create_unequal_channels():
    """Two channels around a central maximum. The one at y > 0 has a slightly higher barrier."""
    energy = "2*(x^2 - 1)^2 + y^4/2 + 3*exp(-3*x^2 - 5*y^2) + 0.15*y"
    return doob.Transition.from_expression(
        energy, (-1, 0), (1, 0), noise=0.7, duration=3, step_size=0.01, radius=0.3
    )


def create_bent_valley(**options):
    """A curved channel, along which the principal axes of the covariance rotate."""
    energy = "x^4 - 2*x^2 + 3*(y - x^2 + 1)^2"
    return doob.Transition.from_expression(
        energy, (-1, 0), (1, 0), noise=0.5, duration=4, step_size=0.01, radius=0.3, **options
    )


class Case(NamedTuple):
    """The first four arguments of doob.Transition."""

    system: openmm.System
    topology: app.Topology
    start: np.ndarray
    end: np.ndarray


def create_peptide(*force_field_files, residue_count=1, **options):
    """Capped polyalanine, from C5 to C7ax. `options` are those of `createSystem`."""
    topology, start = alanine_peptide([C5] * residue_count)
    _, end = alanine_peptide([C7AX] * residue_count)
    force_field = app.ForceField(*(force_field_files or ["amber14-all.xml"]))
    system = force_field.createSystem(topology, **options)
    return Case(system, topology, start, end)


def load_villin():
    """The topology and positions of OpenMM's villin headpiece, without water or ions."""
    pdb = app.PDBFile(str(Path(app.__file__).with_name("data") / "test.pdb"))
    modeller = app.Modeller(pdb.topology, pdb.positions)
    modeller.delete([residue for residue in pdb.topology.residues() if len(residue) < 4])
    modeller.topology.setPeriodicBoxVectors(None)
    return modeller.topology, np.array(modeller.positions._value)


def create_all_terms_case():
    """Alanine dipeptide with one force of every type that the kernels implement."""
    case = create_peptide("amber19-all.xml", "implicit/gbn2.xml")
    for force, term_type, atoms in [
        (openmm.CustomExternalForce("k*sin(x*y) + z^2"), "Particle", [3]),
        (openmm.CustomBondForce("k*exp(-r)"), "Bond", [1, 18]),
        (openmm.CustomAngleForce("k*cos(3*theta)"), "Angle", [1, 8, 18]),
        (openmm.CustomTorsionForce("k*(theta - 1)^2"), "Torsion", [1, 5, 10, 15]),
    ]:
        getattr(force, f"addPer{term_type}Parameter")("k")
        getattr(force, f"add{term_type}")(*atoms, [40 * len(atoms)])
        case.system.addForce(force)
    return case


def create_single_atom(energy, start, end):
    """One argon atom in an external field."""
    topology, system = app.Topology(), openmm.System()
    topology.addAtom("AR", app.element.argon, topology.addResidue("AR", topology.addChain()))
    force = openmm.CustomExternalForce(energy)
    force.addParticle(system.addParticle(40))
    system.addForce(force)
    return Case(system, topology, np.array([start], float), np.array([end], float))


def create_double_well(extra_energy="0", barrier=30):
    energy = f"{barrier}*((x/0.2)^2 - 1)^2 + 4000*(y^2 + z^2) + {extra_energy}"
    return create_single_atom(energy, (-0.2, 0, 0), (0.2, 0, 0))


def scale_gains(model, scale=1.0, **scales):
    """A copy of `model` with each gain multiplied by its entry in `scales`, or else by `scale`."""
    factors = [scales.get(name, 1 if name == "nonlinear_length" else scale) for name in GAIN_NAMES]
    return replace(model, guide=replace(model.guide, gains=model.guide.gains * factors))


def replace_problem_fields(model, **changes):
    """A copy of `model` with `changes` to its transition.

    New endpoints apply to the implicit-solvent model too.
    """
    problem = model.transition
    if isinstance(problem, SolvatedProblem) and "endpoints" in changes:
        changes["implicit_solvent_problem"] = replace(
            problem.implicit_solvent_problem, endpoints=changes["endpoints"]
        )
    return replace(model, transition=replace(problem, **changes))


def replace_channel_weights(model, *weights):
    """A copy of `model` whose first channels have `weights`, and whose others have zero weight."""
    padding = (0, len(model.mixture) - len(weights))
    log_weights = np.pad(np.log(weights), padding, constant_values=-700)
    return replace(model, mixture=replace(model.mixture, log_weights=log_weights))


def perturb_positions(x, count, standard_deviation=0.004, seed=0):
    """(count, *x.shape): copies of `x` with Gaussian noise."""
    return x + np.random.default_rng(seed).normal(0, standard_deviation, (count, *x.shape))


def apply_random_rigid_motion(x, seed):
    rng = np.random.default_rng(seed)
    return Rotation.random(rng=rng).apply(x) + rng.normal(0, 3, 3)


def _create_force_free_molecule(elements, bonds):
    topology, system = app.Topology(), openmm.System()
    residue = topology.addResidue("MOL", topology.addChain())
    atoms = []
    for index, symbol in enumerate(elements):
        element = app.Element.getBySymbol(symbol)
        atoms.append(topology.addAtom(f"{symbol}{index}", element, residue))
        system.addParticle(element.mass)
    for i, j in bonds:
        topology.addBond(atoms[i], atoms[j])
    return system, topology


def create_butanoate():
    """A united-atom model, from anti to gauche. Atoms 0 and 1 are equivalent oxygens."""
    pairs = [(0, 2), (1, 2), (2, 3), (3, 4), (4, 5)]
    system, topology = _create_force_free_molecule("OOCCCC", pairs)
    bonds, angles = openmm.HarmonicBondForce(), openmm.HarmonicAngleForce()
    torsions = openmm.PeriodicTorsionForce()
    for i, j in pairs:
        bonds.addBond(i, j, 0.15, 2e5)
    for triplet in [(0, 2, 1), (0, 2, 3), (1, 2, 3), (2, 3, 4), (3, 4, 5)]:
        angles.addAngle(*triplet, 2 * np.pi / 3, 500)
    torsions.addTorsion(2, 3, 4, 5, 3, 0, 25)
    for oxygen in (0, 1):
        torsions.addTorsion(oxygen, 2, 3, 4, 2, np.pi, 20)
    for force in (bonds, angles, torsions):
        system.addForce(force)
    planar_positions = [[-0.13, 0.075], [0, -0.15], [0, 0], [0.13, 0.075], [0.26, 0], [0.39, 0.075]]
    start = np.pad(planar_positions, [(0, 0), (0, 1)])
    end = start.copy()
    axis = (start[4] - start[3]) / 0.15
    end[5] = start[4] + Rotation.from_rotvec(2 * np.pi / 3 * axis).apply(start[5] - start[4])
    return Case(system, topology, start, end)


def create_argon_pair(box=None):
    """Two unbonded atoms, whose distance changes from 0.4 to 0.8 nm."""
    system, topology = _create_force_free_molecule(["Ar", "Ar"], [])
    force = openmm.CustomNonbondedForce("30*(((r - 0.6)/0.2)^2 - 1)^2")
    for _ in range(2):
        force.addParticle()
    if box is not None:
        force.setNonbondedMethod(force.CutoffPeriodic)
        force.setCutoffDistance(min(1.2, 0.49 * box[0][0]))
        system.setDefaultPeriodicBoxVectors(*box)
    system.addForce(force)
    start, end = (np.array([[0, 0, 0], [r, 0, 0]]) for r in (0.4, 0.8))
    return Case(system, topology, start, end)


def replicate_molecule(topology, positions):
    """The topology and positions of one molecule for each of `positions`."""
    modeller = app.Modeller(app.Topology(), [] * unit.nanometer)
    for x in positions:
        modeller.add(topology, [openmm.Vec3(*row) for row in x.tolist()] * unit.nanometer)
    return modeller.topology, np.concatenate(positions).astype(float)


def solvate_molecule(topology, x, water_model="tip3p"):
    """The force field, and a Modeller of the molecule in a box of water."""
    force_field = app.ForceField("amber14-all.xml", f"amber14/{water_model}.xml")
    modeller = app.Modeller(topology, [openmm.Vec3(*row) for row in x.tolist()] * unit.nanometer)
    modeller.addSolvent(force_field, model=water_model, boxSize=openmm.Vec3(2, 2, 2))
    return force_field, modeller


def create_solvated_peptide(box_shape="cube", water_model="tip3p", ionic_strength=0, **options):
    """Alanine dipeptide, indexed after its water, in a box of height 1.6 nm.

    The ionic strength is in mol/L. The end contains only the solute.
    """
    _, topology, start, end = create_peptide()
    force_field = app.ForceField("amber14-all.xml", f"amber14/{water_model}.xml")
    modeller = app.Modeller(topology, [openmm.Vec3(*row) for row in start] * unit.nanometer)
    dodecahedron = 1.15 * np.array([[2, 0, 0], [0, 2, 0], [1, 1, 2**0.5]])
    vectors = [
        openmm.Vec3(*row) for row in (1.6 * np.eye(3) if box_shape == "cube" else dodecahedron)
    ]
    random.seed(0)  # selects the waters that ions replace
    modeller.addSolvent(
        force_field, water_model, boxVectors=vectors, ionicStrength=ionic_strength * unit.molar
    )
    modeller.delete(list(modeller.topology.residues())[:3])
    modeller.add(topology, [openmm.Vec3(*row) for row in start] * unit.nanometer)
    system = force_field.createSystem(modeller.topology, app.PME, 0.7, app.HBonds, **options)
    return Case(system, modeller.topology, np.array(modeller.positions._value), end)


def tile_model(model, shifts):
    """A model whose solute is one copy of the molecule for each translation in `shifts`."""
    problem, guide = model.transition, model.guide
    offsets = len(problem.start) * np.arange(len(shifts))

    def tile_positions(x):
        return np.concatenate([x + shift for shift in shifts], axis=-2)

    topology, start = replicate_molecule(
        problem.topology, [problem.start + shift for shift in shifts]
    )
    system = app.ForceField("amber14-all.xml").createSystem(topology, constraints=app.HBonds)
    molecule = Molecule(np.tile(problem.endpoints.molecule.heavy_mask, len(shifts)), True, [])
    endpoints = replace(
        problem.endpoints, molecule=molecule, start=start, end=tile_positions(problem.end)
    )
    field_values = {field.name: getattr(problem, field.name) for field in fields(MolecularProblem)}
    field_values |= {
        "system": system,
        "topology": topology,
        "endpoints": endpoints,
        "initial_configurations": tile_positions(problem.initial_configurations),
        "identity": create_identity(system, topology),
    }
    tiled_problem = MolecularProblem(**field_values)
    best_channel = model.mixture.select_components([0])
    process = ReferenceProcess.from_problem(tiled_problem)
    means = process.to_scaled(tile_positions(best_channel.get_path_coefficients(0)))[:, None]
    widths = np.tile(best_channel.widths, len(shifts))
    mixture = Mixture(process, DiagonalMatrices(means.shape[-1]), means, widths, np.zeros(1))
    groups = [(offset + np.array(group)).tolist() for offset in offsets for group in guide.groups]
    guide = Guide(groups, True, np.tile(guide.feedforward[:1], (len(shifts), 1)), guide.gains[:1])
    return replace(model, transition=tiled_problem, mixture=mixture, guide=guide)


def create_periodic_bonded_system():
    """Alanine dipeptide with only periodic bonded terms, so each atom may be in any image."""
    system = create_peptide(removeCMMotion=False).system
    system.setDefaultPeriodicBoxVectors(*TRICLINIC)
    for i in reversed(range(system.getNumForces())):
        if isinstance(system.getForce(i), openmm.NonbondedForce):
            system.removeForce(i)
        else:
            system.getForce(i).setUsesPeriodicBoundaryConditions(True)
    return system
