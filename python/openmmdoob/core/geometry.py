"""Superposition and torsion angles.

Positions `x` have the shape (..., atoms, 3), with any batch dimensions, and `weights` (atoms,).
"""

from collections.abc import Sequence

import numpy as np

from .units import Array


def compute_centroid(x: Array, weights: Array) -> Array:
    """(..., 1, 3): the weighted mean position."""
    return (weights / weights.sum() @ x)[..., None, :]


def compute_optimal_rotation(x: Array, reference: Array, weights: Array) -> Array:
    """(..., 3, 3): the proper rotation R that minimizes the RMSD of x @ R from `reference`.

    This is the Kabsch algorithm. Each structure is taken relative to its centroid.
    """
    centered = x - compute_centroid(x, weights)
    covariance = centered.swapaxes(-1, -2) @ (weights[:, None] * reference)
    u, _, vt = np.linalg.svd(covariance)
    u[..., 2] *= np.sign(np.linalg.det(u @ vt))[..., None]
    return u @ vt


def superpose(x: Array, reference: Array, weights: Array) -> Array:
    """Rotates and translates `x` to minimize its weighted RMSD from `reference`."""
    rotation = compute_optimal_rotation(x, reference, weights)
    return (x - compute_centroid(x, weights)) @ rotation + compute_centroid(reference, weights)


def remove_rotation(frames: Array, weights: Array) -> Array:
    """Returns a copy of `frames` (frames, atoms, 3), each superposed on its predecessor."""
    frames = frames.copy()
    for i in range(1, len(frames)):
        frames[i] = superpose(frames[i], frames[i - 1], weights)
    return frames


def compute_rms_distance(x: Array, reference: Array, weights: Array) -> Array:
    """(...): the weighted root-mean-square distance, without superposition."""
    return np.sqrt(((x - reference) ** 2).sum(-1) @ weights / weights.sum())


def dot(a: Array, b: Array) -> Array:
    """The dot product of vectors (3, ...). NumPy is fastest on large batches in that layout."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross(a: Array, b: Array) -> Array:
    """The cross product of vectors (3, ...)."""
    return np.array([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)])


def compute_torsions(x: Array, quartets: Array | Sequence[Sequence[int]]) -> Array:
    """(..., torsions): angles in radians, with the IUPAC sign, of atom indices (torsions, 4)."""
    bonds = np.diff(x[..., np.asarray(quartets), :], axis=-2)
    return np.arctan2(*compute_torsion_components(*np.moveaxis(bonds, (-2, -1), (0, 1))))


def compute_torsion_components(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    """The sine and cosine, times a common factor, of the torsion of bond vectors (3, ...)."""
    first_normal, second_normal = cross(a, b), cross(b, c)
    return np.sqrt(dot(b, b)) * dot(a, second_normal), dot(first_normal, second_normal)


def compute_signed_volume(x: Array, vertices: list[int]) -> Array:
    """(...): the triple product of a tetrahedron's unit edge vectors; ±0.71 if it is regular."""
    edges = x[..., vertices[1:], :] - x[..., vertices[:1], :]
    return np.linalg.det(edges / np.linalg.norm(edges, axis=-1, keepdims=True))


def wrap_angle(angle: Array) -> Array:
    """Wraps `angle`, in radians, into [-π, π)."""
    return (angle + np.pi) % (2 * np.pi) - np.pi
