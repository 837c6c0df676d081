"""Reference values from OpenMM and mdtraj, and assertions with statistical tolerances."""

import itertools
from pathlib import Path

import mdtraj
import numpy as np
import openmm
from openmm import unit

# At 300 K, in kJ/mol.
KT = (unit.MOLAR_GAS_CONSTANT_R * 300 * unit.kelvin).value_in_unit(unit.kilojoule_per_mole)


def create_reference_context(system, integrator=None):
    integrator = integrator or openmm.VerletIntegrator(0.001)
    return openmm.Context(system, integrator, openmm.Platform.getPlatformByName("Reference"))


def compute_reference_forces(system, batch):
    """The Reference platform's energies (frames,) and forces (frames, atoms, 3) for `batch`."""
    context = create_reference_context(system)
    energies, forces = [], []
    for x in np.asarray(batch, float):
        context.setPositions(x)
        context.computeVirtualSites()
        state = context.getState(getEnergy=True, getForces=True)
        energies.append(state.getPotentialEnergy()._value)
        forces.append(state.getForces(asNumpy=True)._value)
    # OpenMM distributes a virtual site's force to its parents, but still reports it on the site.
    is_real_atom = [[not system.isVirtualSite(i)] for i in range(system.getNumParticles())]
    return np.array(energies), np.array(forces) * is_real_atom


def get_masses(system):
    return np.array([system.getParticleMass(i)._value for i in range(system.getNumParticles())])


def get_positions(context):
    return context.getState(getPositions=True).getPositions(asNumpy=True)._value


def get_velocities(context):
    return context.getState(getVelocities=True).getVelocities(asNumpy=True)._value


def compute_dihedrals(x, *quartets):
    """(frames, quartets): mdtraj's torsion angles, in degrees."""
    frames = mdtraj.Trajectory(np.array(x, np.float32).reshape(-1, *np.shape(x)[-2:]), None)
    return np.degrees(mdtraj.compute_dihedrals(frames, quartets))


def compute_standard_error(samples):
    return np.std(samples, ddof=1) / np.sqrt(len(samples))


def assert_mean(samples, expected, resolution):
    """Asserts agreement within four standard errors, which must be less than `resolution`."""
    tolerance = 4 * compute_standard_error(samples)
    assert tolerance < resolution
    assert abs(np.mean(samples) - expected) < tolerance


def assert_same_mean(first, second, resolution):
    """`assert_mean` for two independent samples."""
    tolerance = 4 * np.hypot(compute_standard_error(first), compute_standard_error(second))
    assert tolerance < resolution
    assert abs(np.mean(first) - np.mean(second)) < tolerance


def assert_estimates_agree(first, second, relative_resolution):
    """Asserts that two pairs (value, standard error) agree within four standard errors.

    That tolerance must be small enough to detect the given relative bias.
    """
    tolerance = 4 * np.hypot(first[1], second[1])
    assert np.all(tolerance < relative_resolution * np.abs(second[0]))
    assert np.all(np.abs(first[0] - second[0]) < tolerance)


def assert_same_paths(actual, expected):
    names = "positions times energies temperatures max_energy log_weights costs channels reached"
    for name in names.split():
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), name)
    assert str(actual.to_json()) == str(expected.to_json())


def read_directory(directory):
    """Maps each relative path under `directory` to its bytes, or to False for a subdirectory."""
    paths = Path(directory).rglob("*")
    return {
        str(path.relative_to(directory)): path.is_file() and path.read_bytes() for path in paths
    }


def assert_close(actual, expected, relative_tolerance):
    """The tolerance is relative to the largest magnitude in `expected`."""
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=relative_tolerance * np.abs(expected).max()
    )


def sum_over_images(positions, box, cutoff, compute_pair):
    """Energy and forces of a pair potential, by brute force over the periodic images.

    Args:
        compute_pair: maps index arrays i, j and distances r to energies and their derivatives in r.
    """
    fractional_positions = positions @ np.linalg.inv(box)
    wrapped = (fractional_positions - np.floor(fractional_positions)) @ box
    first, second = np.triu_indices(len(positions), 1)
    deltas = wrapped[second] - wrapped[first]
    max_shifts = np.ceil(cutoff * np.linalg.norm(np.linalg.inv(box), axis=0)).astype(int)
    energy, forces = 0.0, np.zeros_like(wrapped)
    for shift in itertools.product(*(range(-count, count + 1) for count in max_shifts)):
        vectors = deltas + shift @ box
        squared_distances = np.einsum("ij,ij->i", vectors, vectors)
        is_in_range = squared_distances < cutoff**2
        i, j, r = first[is_in_range], second[is_in_range], np.sqrt(squared_distances[is_in_range])
        energies, derivatives = compute_pair(i, j, r)
        energy += energies.sum()
        gradients = vectors[is_in_range] * (derivatives / r)[:, None]
        np.add.at(forces, i, gradients)
        np.add.at(forces, j, -gradients)
    return energy, forces
