"""Periodic forces with a cutoff in boxes of several shapes, compared with a sum over images."""

import numpy as np
import openmm
import openmmdoob as doob
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import assert_close, create_reference_context, get_velocities, sum_over_images
from scipy.special import erfc

CUTOFF = 1.0
COULOMB_CONSTANT = 138.93545764438198
BOX_SHAPES = {
    "cube": np.eye(3),
    "dodecahedron": np.array([[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0.5**0.5]]),
    "hexagonal dodecahedron": np.array(
        [[1, 0, 0], [0.5, 0.75**0.5, 0], [0.5, 12**-0.5, (2 / 3) ** 0.5]]
    ),
    "octahedron": np.array(
        [[1, 0, 0], [1 / 3, 8**0.5 / 3, 0], [-1 / 3, 2**0.5 / 3 - 1e-12, 6**0.5 / 3]]
    ),
}
TRICLINIC_SHAPES = list(BOX_SHAPES)[1:]


def create_box(shape, height=2.6):
    return BOX_SHAPES[shape] * height / BOX_SHAPES[shape].diagonal().min()


def create_positions(box, points_per_axis=5):
    """A perturbed lattice, so that no two atoms overlap."""
    lattice = np.indices([points_per_axis] * 3).reshape(3, -1).T
    offsets = np.random.default_rng(0).uniform(-0.3, 0.3, lattice.shape)
    return (lattice + offsets) / points_per_axis @ box


def create_system(box, atom_count, force):
    system = openmm.System()
    system.setDefaultPeriodicBoxVectors(*box)
    for _ in range(atom_count):
        system.addParticle(10)
    system.addForce(force)
    return system


def create_custom_force(atom_count):
    """Its energy and two derivatives vanish at the cutoff, so rounding there does not matter."""
    force = openmm.CustomNonbondedForce(f"({CUTOFF} - r)^3")
    force.setNonbondedMethod(force.CutoffPeriodic)
    force.setCutoffDistance(CUTOFF)
    for _ in range(atom_count):
        force.addParticle([])
    return force, lambda i, j, r: ((CUTOFF - r) ** 3, -3 * (CUTOFF - r) ** 2)


def create_nested_force(atom_count):
    inner_force, compute_pair = create_custom_force(atom_count)
    force = openmm.CustomCVForce("pairs")
    force.addCollectiveVariable("pairs", inner_force)
    return force, compute_pair


def create_custom_gb_force(atom_count):
    force = openmm.CustomGBForce()
    force.addComputedValue("density", f"({CUTOFF} - r)^3 / 2", force.ParticlePair)
    force.addEnergyTerm("density", force.SingleParticle)
    force.setNonbondedMethod(force.CutoffPeriodic)
    force.setCutoffDistance(CUTOFF)
    for _ in range(atom_count):
        force.addParticle([])
    return force, create_custom_force(0)[1]


def create_charges(atom_count):
    return 0.3 * (-1.0) ** np.arange(atom_count)


def create_reaction_field_force(atom_count):
    force, charges = openmm.NonbondedForce(), create_charges(atom_count)
    force.setNonbondedMethod(force.CutoffPeriodic)
    force.setCutoffDistance(CUTOFF)
    force.setReactionFieldDielectric(80)
    for charge in charges:
        force.addParticle(charge, 0.1, 0)
    k = 79 / 161 / CUTOFF**3

    def compute_pair(i, j, r):
        scale = COULOMB_CONSTANT * charges[i] * charges[j]
        return scale * (1 / r - 1 / CUTOFF + k * (r**2 - CUTOFF**2)), scale * (2 * k * r - r**-2)

    return force, compute_pair


def create_amoeba_force(atom_count):
    """Its kernel is in a plugin library, and runs on the CPU platform too."""
    force, radius, epsilon = openmm.AmoebaVdwForce(), 0.15, 0.5
    force.setNonbondedMethod(force.CutoffPeriodic)
    force.setCutoffDistance(CUTOFF)
    force.setUseDispersionCorrection(False)
    for index in range(atom_count):
        force.addParticle(index, radius, epsilon, 0)

    def compute_energy(r):
        """Halgren's buffered 14-7 potential, tapered over the last tenth of the cutoff."""
        rho, t = r / (2 * radius), np.where(r.real > 0.9 * CUTOFF, 10 * r / CUTOFF - 9, 0)
        taper = 1 - t**3 * (10 - 15 * t + 6 * t**2)
        return taper * epsilon * (1.07 / (rho + 0.07)) ** 7 * (1.12 / (rho**7 + 0.12) - 2)

    return force, lambda i, j, r: (compute_energy(r), compute_energy(r + 1e-20j).imag * 1e20)


@pytest.mark.parametrize("shape", TRICLINIC_SHAPES)
@pytest.mark.parametrize(
    "create_force",
    [
        create_custom_force,
        create_nested_force,
        create_custom_gb_force,
        create_reaction_field_force,
        create_amoeba_force,
    ],
)
def test_pooled_forces_include_every_pair(shape, create_force):
    box = create_box(shape)
    for points_per_axis in (5, 7):  # single precision selects Reference for 5, and CPU for 7
        positions = create_positions(box, points_per_axis)
        force, compute_pair = create_force(len(positions))
        batched = doob.BatchedForces(create_system(box, len(positions), force), threads=1)
        expected_energy, expected_forces = sum_over_images(positions, box, CUTOFF, compute_pair)
        for dtype, tolerance in ((np.float64, 1e-9), (np.float32, 1e-4)):
            energy, forces = batched(positions.astype(dtype))
            assert energy == pytest.approx(expected_energy, tolerance)
            assert_close(forces, expected_forces, tolerance)


@given(
    lengths=st.tuples(*[st.floats(2.001, 6)] * 3),
    skews=st.tuples(*[st.sampled_from([-0.5, 0, 0.5]) | st.floats(-0.5, 0.5)] * 3),
    seed=st.integers(0, 2**32),
)
def test_random_reduced_boxes_include_every_pair(lengths, skews, seed):
    box = np.diag(lengths)
    box[1, 0], box[2, 0], box[2, 1] = np.multiply(skews, [lengths[0], lengths[0], lengths[1]])
    positions = np.random.default_rng(seed).uniform(-2, 3, (120, 3)) @ box
    force, compute_pair = create_custom_force(len(positions))
    force.addExclusion(0, 1)
    positions[1] = positions[0] + 0.1
    batched = doob.BatchedForces(create_system(box, len(positions), force), threads=1)
    expected_energy, expected_forces = sum_over_images(
        positions,
        box,
        CUTOFF,
        lambda i, j, r: np.multiply(compute_pair(i, j, r), (i != 0) | (j != 1)),
    )
    energy, forces = batched(positions)
    assert energy == pytest.approx(expected_energy, 1e-10)
    assert_close(forces, expected_forces, 1e-10)


@pytest.mark.parametrize("shape", ["cube", "octahedron"])
def test_neighbor_list_includes_atoms_on_box_faces(shape):
    """The box is large enough for the CPU platform to search by voxels."""
    box = create_box(shape, height=4.5)
    positions = np.random.default_rng(0).uniform(0, 1, (800, 3)) @ box
    positions[np.arange(150), np.arange(150) % 3] = -1e-17
    force, compute_pair = create_custom_force(len(positions))
    batched = doob.BatchedForces(create_system(box, len(positions), force), threads=1)
    expected_forces = sum_over_images(positions, box, CUTOFF, compute_pair)[1]
    assert_close(batched(positions)[1], expected_forces, 1e-10)
    assert_close(batched(positions.astype(np.float32))[1], expected_forces, 1e-4)


@pytest.mark.parametrize("shape", TRICLINIC_SHAPES)
def test_hessian_vector_products_include_every_pair(shape):
    box = create_box(shape)
    positions = create_positions(box)
    force, compute_pair = create_custom_force(len(positions))
    batched = doob.BatchedForces(create_system(box, len(positions), force), threads=1)
    vector, step = np.random.default_rng(1).normal(size=positions.shape), 1e-6
    backward, forward = (
        sum_over_images(positions + sign * step * vector, box, CUTOFF, compute_pair)[1]
        for sign in (-1, 1)
    )
    expected = (backward - forward) / (2 * step)
    assert_close(batched.hessian_vector(positions, vector), expected, 1e-6)


@pytest.mark.parametrize("shape", TRICLINIC_SHAPES)
def test_pme_matches_explicit_ewald_sum(shape):
    """Below 200 atoms, the PME kernels are also verified against the Reference platform."""
    box, alpha = create_box(shape), 3.0
    positions = create_positions(box)[:-1]
    force, _ = create_reaction_field_force(len(positions))
    charges = create_charges(len(positions))
    force.setNonbondedMethod(force.PME)
    force.setPMEParameters(alpha, 64, 64, 64)
    batched = doob.BatchedForces(create_system(box, len(positions), force), threads=1)
    assert batched.meshed == ["NonbondedForce"]

    def compute_pair(i, j, r):
        scale, screened = COULOMB_CONSTANT * charges[i] * charges[j], erfc(alpha * r) / r
        gaussian = 2 * alpha / np.pi**0.5 * np.exp(-((alpha * r) ** 2))
        return scale * screened, -scale * (screened + gaussian) / r

    expected_energy, expected_forces = sum_over_images(positions, box, CUTOFF, compute_pair)
    indices = np.indices([29] * 3).reshape(3, -1).T - 14
    wave_vectors = 2 * np.pi * indices[indices.any(axis=1)] @ np.linalg.inv(box).T
    squared_norms = np.square(wave_vectors).sum(axis=1)
    prefactor = 2 * np.pi * COULOMB_CONSTANT / np.linalg.det(box)
    weights = prefactor * np.exp(-squared_norms / 4 / alpha**2) / squared_norms
    terms = charges[:, None] * np.exp(1j * positions @ wave_vectors.T)
    structure_factors = terms.sum(axis=0)
    expected_energy += weights @ np.abs(structure_factors) ** 2
    expected_energy -= COULOMB_CONSTANT * alpha / np.pi**0.5 * charges @ charges
    expected_forces += 2 * (weights * (terms * structure_factors.conj()).imag) @ wave_vectors
    for dtype in (np.float64, np.float32):
        energy, forces = batched(positions.astype(dtype))
        assert energy == pytest.approx(expected_energy, abs=0.02)
        assert_close(forces, expected_forces, 2e-4)


@pytest.mark.parametrize("shape", TRICLINIC_SHAPES)
def test_integrator_includes_every_pair_on_reference(shape):
    box, step_size = create_box(shape), 0.001
    positions = create_positions(box)
    force, compute_pair = create_custom_force(len(positions))
    integrator = doob.DoobIntegrator.withoutModel(300, 1, step_size, 1)
    integrator.setFriction(0)
    system = create_system(np.diag(box.diagonal()), len(positions), force)
    context = create_reference_context(system, integrator)
    context.setPeriodicBoxVectors(*box)  # not the default box
    context.setPositions(positions)
    integrator.step(1)
    expected_forces = sum_over_images(positions, box, CUTOFF, compute_pair)[1]
    assert_close(get_velocities(context), step_size * expected_forces / 10, 1e-7)
