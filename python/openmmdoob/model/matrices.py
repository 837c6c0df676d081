"""Linear algebra on diagonal and on full covariance matrices, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from array_api_compat import is_torch_array

from ..core.units import Array
from . import jets
from .jets import Jet, get_namespace


class Matrices(ABC):
    """Operations on square matrices, as NumPy arrays or torch tensors with any batch axes.

    Attributes:
        name: the value of the `covariance` argument that selects this representation.
        size: the number of rows.
        parameter_count: the number of parameters of a Cholesky factor; see `compute_factor`.
    """

    name: ClassVar[str]
    size: int
    parameter_count: int

    @abstractmethod
    def create_identity(self, like: Any) -> Any:
        """Returns an identity matrix that broadcasts against `like`, with its dtype and device."""

    @abstractmethod
    def from_diagonal(self, diagonal: Any) -> Any:
        """Returns the matrices whose diagonals are `diagonal`, (..., size)."""

    @abstractmethod
    def get_diagonal(self, a: Any) -> Any:
        """Returns the diagonals of `a`, (..., size)."""

    @abstractmethod
    def multiply(self, a: Any, b: Any) -> Any: ...

    @abstractmethod
    def transpose(self, a: Any) -> Any: ...

    @abstractmethod
    def invert(self, a: Any) -> Any: ...

    @abstractmethod
    def apply(self, a: Any, vectors: Any) -> Any:
        """Returns the product of `a` with each row of `vectors`, (..., points, size)."""

    @abstractmethod
    def apply_function(self, a: Array, function: Callable[[Array], Array]) -> Array:
        """Applies `function` to the eigenvalues of the symmetric `a`. NumPy only."""

    @abstractmethod
    def compute_cholesky(self, a: Any) -> Any:
        """Returns the lower triangular L with L Lᵀ = a."""

    @abstractmethod
    def create_lyapunov_solver(self, a: Any) -> Callable[[Any], Any]:
        """Returns a function of c that solves X a + a X = c, for a positive definite `a`."""

    @abstractmethod
    def compute_factor(self, parameters: Jet) -> Jet:
        """Returns the Cholesky factor L for `parameters`, (..., parameter_count).

        They are log L_ii, followed by L_ij / L_ii for j < i in row-major order.
        """

    @abstractmethod
    def compute_parameters(self, factor: Array) -> Array:
        """The inverse of `compute_factor`, without derivatives. NumPy only."""

    def compute_covariance(self, factor: Jet) -> Jet:
        """Returns the jet of L Lᵀ."""
        return jets.multiply(factor, [self.transpose(term) for term in factor], self.multiply)


class DiagonalMatrices(Matrices):
    """Stores each matrix as its diagonal, (..., size)."""

    name = "diagonal"

    def __init__(self, size: int) -> None:
        self.size = self.parameter_count = size

    def create_identity(self, like: Any) -> Any:
        return 1.0

    def from_diagonal(self, diagonal: Any) -> Any:
        return diagonal

    def get_diagonal(self, a: Any) -> Any:
        return a

    def multiply(self, a: Any, b: Any) -> Any:
        return a * b

    def transpose(self, a: Any) -> Any:
        return a

    def invert(self, a: Any) -> Any:
        return 1 / a

    def apply(self, a: Any, vectors: Any) -> Any:
        return a[..., None, :] * vectors

    def apply_function(self, a: Array, function: Callable[[Array], Array]) -> Array:
        return function(a)

    def compute_cholesky(self, a: Any) -> Any:
        return get_namespace(a).sqrt(a)

    def create_lyapunov_solver(self, a: Any) -> Callable[[Any], Any]:
        half_inverse = 0.5 / a
        return lambda c: c * half_inverse

    def compute_factor(self, parameters: Jet) -> Jet:
        return jets.exp(parameters)

    def compute_parameters(self, factor: Array) -> Array:
        return np.log(factor)


class FullMatrices(Matrices):
    """Stores each matrix densely, (..., size, size)."""

    name = "full"

    def __init__(self, size: int) -> None:
        self.size = size
        self.parameter_count = size * (size + 1) // 2
        self._lower_indices = np.tril_indices(size, -1)

    def create_identity(self, like: Any) -> Any:
        return get_namespace(like).eye(self.size, dtype=like.dtype, device=like.device)

    def from_diagonal(self, diagonal: Any) -> Any:
        return diagonal[..., None] * self.create_identity(diagonal)

    def get_diagonal(self, a: Any) -> Any:
        return a.diagonal(0, -2, -1)

    def multiply(self, a: Any, b: Any) -> Any:
        return a @ b

    def transpose(self, a: Any) -> Any:
        return a.mT

    def invert(self, a: Any) -> Any:
        return get_namespace(a).linalg.inv(a)

    def apply(self, a: Any, vectors: Any) -> Any:
        return vectors @ a.mT

    def apply_function(self, a: Array, function: Callable[[Array], Array]) -> Array:
        eigenvalues, eigenvectors = np.linalg.eigh(a)
        return eigenvectors * function(eigenvalues)[..., None, :] @ eigenvectors.mT

    def compute_cholesky(self, a: Any) -> Any:
        return get_namespace(a).linalg.cholesky(a)

    def create_lyapunov_solver(self, a: Any) -> Callable[[Any], Any]:
        if not is_torch_array(a):
            return _create_eigenbasis_solver(a)
        solve = _create_eigenbasis_solver(a.detach())

        def solve_differentiably(c: Any) -> Any:
            # Eigenvectors are not differentiable at degenerate eigenvalues, as at the endpoints.
            # One step of iterative refinement keeps the value, and has the exact derivative.
            x = solve(c.detach())
            return x + solve(c - x @ a - a @ x)

        return solve_differentiably

    def compute_factor(self, parameters: Jet) -> Jet:
        row_scales = jets.exp([term[..., : self.size, None] for term in parameters])
        xp, shears = get_namespace(parameters[0]), []
        for term in parameters:
            shape = (*term.shape[:-1], self.size, self.size)
            shear = xp.zeros(shape, dtype=term.dtype, device=term.device)
            shear[..., *self._lower_indices] = term[..., self.size :]
            shears.append(shear)
        return jets.multiply(row_scales, [shears[0] + self.create_identity(shears[0]), *shears[1:]])

    def compute_parameters(self, factor: Array) -> Array:
        diagonal = self.get_diagonal(factor)
        shears = (factor / diagonal[..., None])[..., *self._lower_indices]
        return np.concatenate([np.log(diagonal), shears], axis=-1)


def _create_eigenbasis_solver(a: Any) -> Callable[[Any], Any]:
    """Returns a function of c that solves X a + a X = c in the eigenbasis of `a`."""
    eigenvalues, eigenvectors = get_namespace(a).linalg.eigh(a)
    pair_sums = eigenvalues[..., None] + eigenvalues[..., None, :]
    return lambda c: (
        eigenvectors @ (eigenvectors.mT @ c @ eigenvectors / pair_sums) @ eigenvectors.mT
    )


COVARIANCE_TYPES: dict[str, Callable[[int], Matrices]] = {
    DiagonalMatrices.name: DiagonalMatrices,
    FullMatrices.name: FullMatrices,
}
