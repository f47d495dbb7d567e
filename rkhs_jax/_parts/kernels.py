"""Kernels on two points, their arithmetic, and a user's function as one."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from .._core import distances, linalg
from .._core.callables import as_pytree
from .._core.checks import as_count, as_float, as_matrix, as_parameter, is_traced, require
from .._core.distances import squared_distances
from .._core.errors import InputError
from .._core.padding import padded_size, resized
from .._core.programs import FEW_ROWS, compiled, is_eager, placed
from .._core.rounding import check_distances
from .._core.tiles import map_tiles
from .._core.types import AnyArray, KernelLike
from .._core.unrounded import keeps_digits

Expansion = Callable[[Float[Array, "n p"]], Float[Array, "n t"]]


@keeps_digits
def median_distance(X: ArrayLike) -> Float[Array, ""]:
    """The root of the median nonzero squared distance, among at most 2,000 evenly spaced rows.

    It is 1 when all rows are equal.
    """
    return placed(distances.median_distance(X := as_matrix(X, transfer=False)), like=X)


class Kernel(eqx.Module):
    """Subclass this and write `__call__` to get `gram` and the arithmetic.

    Attributes:
        positive: The names of the fields that `rk.learn_kernel` keeps positive.
    """

    positive: ClassVar[tuple[str, ...]] = ("lengthscale", "scale", "variance", "amplitude")

    @abc.abstractmethod
    def __call__(self, x: Float[Array, " p"], z: Float[Array, " p"]) -> Float[Array, ""]: ...

    @keeps_digits
    def gram(self, X: ArrayLike, Z: ArrayLike | None = None) -> Float[Array, "n m"]:
        """k(x, z) for each row of X and each row of Z, which defaults to X."""
        X = as_matrix(X)
        Z = X if Z is None else as_matrix(Z, X.shape[1], X.dtype)
        self.check_rows(X)
        self.check_rows(Z)
        if not (len(X) and len(Z) and is_eager(self, X, Z)):
            return compiled(_gram)(self, X, Z)
        K = compiled(_gram)(self, *(resized(A, padded_size(len(A)), mode="edge") for A in (X, Z)))
        return placed(resized(K, len(X), len(Z)), like=K)

    def unchecked_gram(self, X: Float[Array, "n p"], Z: Float[Array, "m p"]) -> Float[Array, "n m"]:
        pairwise = jax.vmap(jax.vmap(self, (None, 0)), (0, None))
        return map_tiles(lambda rows: pairwise(rows, Z), X, width=Z.size).astype(X.dtype)

    def _expansion(self, Z: Float[Array, "m p"], alpha: Float[Array, "m t"]) -> Expansion:
        """The function Σ alpha_i k(x, z_i), at the rows of X. A kernel may know a faster way."""
        return lambda X: linalg.dot(self.unchecked_gram(X, Z), alpha)

    def check_rows(self, X: Float[AnyArray, "n p"]) -> None:
        """Raise if the kernel is not defined on these rows."""

    def __add__(self, other: KernelLike | ArrayLike) -> "Kernel":
        return Sum(self, _as_term(other))

    def __mul__(self, other: KernelLike | ArrayLike) -> "Kernel":
        return Product(self, _as_term(other))

    __radd__, __rmul__ = __add__, __mul__
    __array_ufunc__ = None  # Makes NumPy leave `np.float64(2) * k` to us.


def own_gram(kernel: Kernel, X: Float[Any, "n p"]) -> Float[Array, "n n"]:
    return compiled(_gram, optimised=len(X) > 2 * FEW_ROWS)(kernel, X)


def _gram(kernel: Kernel, X: Array, Z: Array | None = None) -> Array:
    return kernel.unchecked_gram(X, X if Z is None else Z)


class Stationary(Kernel):
    """A function of r = ‖(x − z) / lengthscale‖.

    Attributes:
        lengthscale: One positive number, or one for each column.
    """

    lengthscale: Float[Any, "*p"]

    def __init__(self, lengthscale: ArrayLike | list[float] = 1.0) -> None:
        self.lengthscale = as_parameter(lengthscale)
        if self.lengthscale.ndim > 1:
            raise InputError(
                f"lengthscale must be one number or one per column; got {self.lengthscale.shape}."
            )
        require(self.lengthscale, lambda scale: scale > 0, "lengthscale must be positive")

    @abc.abstractmethod
    def _profile(self, r2: Array) -> Array: ...

    def __call__(self, x: Array, z: Array) -> Array:
        x, z = as_float(x, "x"), as_float(z, "z")
        return self._profile(jnp.square(self._scaled(x - z)).sum())

    def unchecked_gram(self, X: Array, Z: Array) -> Array:
        # Centre before scaling, or float32 rounds away the spread of a column far from 0.
        centre = linalg.typical_row(Z)
        return self._profile(squared_distances(self._scaled(X - centre), self._scaled(Z - centre)))

    def _scaled(self, X: Array) -> Array:
        return X / jnp.asarray(self.lengthscale, X.dtype)

    def check_rows(self, X: AnyArray) -> None:
        if np.shape(self.lengthscale) not in ((), (1,), X.shape[1:]):
            raise InputError(
                f"The kernel has {np.size(self.lengthscale)} lengthscales "
                f"but X has {X.shape[1]} columns."
            )


class Gaussian(Stationary):
    """exp(−r² / 2), where r = ‖(x − z) / lengthscale‖."""

    def _profile(self, r2: Array) -> Array:
        return jnp.exp(-r2 / 2)


class Matern12(Stationary):
    """exp(−r), where r = ‖(x − z) / lengthscale‖. Its derivative at x = z is taken as 0."""

    def _profile(self, r2: Array) -> Array:
        return matern12(r2)


class Matern32(Stationary):
    """(1 + √3 r) exp(−√3 r), where r = ‖(x − z) / lengthscale‖."""

    def _profile(self, r2: Array) -> Array:
        return matern32(3 * r2)


class Matern52(Stationary):
    """(1 + √5 r + 5r² / 3) exp(−√5 r), where r = ‖(x − z) / lengthscale‖."""

    def _profile(self, r2: Array) -> Array:
        return matern52(5 * r2)


# In the squared distance, each Matérn profile's derivative is a multiple of the one before.
# Saying so keeps derivatives exact at x = z, where the square root has none.
def matern12(square: Array) -> Array:
    return jnp.exp(-linalg.sqrt(square))


@jax.custom_jvp
def matern32(square: Array) -> Array:
    r = jnp.sqrt(square)
    return (1 + r) * jnp.exp(-r)


@jax.custom_jvp
def matern52(square: Array) -> Array:
    r = jnp.sqrt(square)
    return (1 + r + square / 3) * jnp.exp(-r)


matern32.defjvps(lambda tangent, _, square: -tangent * matern12(square) / 2)
matern52.defjvps(lambda tangent, _, square: -tangent * matern32(square) / 6)


class Linear(Kernel):
    """xᵀz."""

    def __call__(self, x: Array, z: Array) -> Array:
        return jnp.sum(as_float(x, "x") * as_float(z, "z"))

    def unchecked_gram(self, X: Array, Z: Array) -> Array:
        return linalg.dot(X, Z.T)


class Polynomial(Kernel):
    """(xᵀz + offset) ** degree."""

    degree: int = eqx.field(static=True)
    offset: Float[Array, ""]
    positive = ("offset",)

    def __init__(self, degree: int = 2, offset: ArrayLike = 1.0) -> None:
        self.degree = as_count(degree, "degree")
        self.offset = as_parameter(offset)

    def __call__(self, x: Array, z: Array) -> Array:
        return self._raised(Linear()(x, z))

    def unchecked_gram(self, X: Array, Z: Array) -> Array:
        return self._raised(linalg.dot(X, Z.T))

    def _raised(self, products: Array) -> Array:
        return (products + jnp.asarray(self.offset, products.dtype)) ** self.degree


class Sobolev(Kernel):
    """1 + min(x, z), on one column that is not negative."""

    def __call__(self, x: Array, z: Array) -> Array:
        return 1 + jnp.minimum(as_float(x, "x"), as_float(z, "z")).reshape(())

    def check_rows(self, X: AnyArray) -> None:
        if X.shape[1] != 1:
            raise InputError(f"The Sobolev kernel takes one column; X has {X.shape[1]}.")
        require(X, lambda x: x >= 0, "The Sobolev kernel needs X that is not negative")


class Constant(Kernel):
    value: Float[Array, ""]
    positive = ("value",)

    def __call__(self, x: Array, z: Array) -> Array:
        return jnp.asarray(self.value, as_float(x, "x").dtype).reshape(())

    def unchecked_gram(self, X: Array, Z: Array) -> Array:
        return jnp.full((len(X), len(Z)), self(X, Z))

    def _expansion(self, Z: Array, alpha: Array) -> Expansion:
        return lambda X: jnp.tile(self(Z, Z) * alpha.sum(0), (len(X), 1))


class _Pair(Kernel):
    left: Kernel
    right: Kernel

    def check_rows(self, X: AnyArray) -> None:
        self.left.check_rows(X)
        self.right.check_rows(X)


class Sum(_Pair):
    def __call__(self, x: Array, z: Array) -> Array:
        return self.left(x, z) + self.right(x, z)

    def unchecked_gram(self, X: Array, Z: Array) -> Array:
        return self.left.unchecked_gram(X, Z) + self.right.unchecked_gram(X, Z)

    def _expansion(self, Z: Array, alpha: Array) -> Expansion:
        left, right = self.left._expansion(Z, alpha), self.right._expansion(Z, alpha)
        return lambda X: left(X) + right(X)


class Product(_Pair):
    def __call__(self, x: Array, z: Array) -> Array:
        return self.left(x, z) * self.right(x, z)

    def unchecked_gram(self, X: Array, Z: Array) -> Array:
        return self.left.unchecked_gram(X, Z) * self.right.unchecked_gram(X, Z)

    def _expansion(self, Z: Array, alpha: Array) -> Expansion:
        if isinstance(self.right, Constant):
            return self.left._expansion(Z, self.right(Z, Z) * alpha)
        return super()._expansion(Z, alpha)


class CustomKernel(Kernel):
    function: Callable[[Array, Array], Array]

    def __call__(self, x: Array, z: Array) -> Array:
        return jnp.reshape(self.function(x, z), ())


def _as_term(other: KernelLike | ArrayLike) -> Kernel:
    return as_kernel(other) if callable(other) else Constant(as_parameter(other))


def check_precision(kernel: Kernel | None, X: Float[AnyArray, "n p"], source: object) -> None:
    """Raise if float32 would spoil the distances. None is the default kernel."""
    if X.dtype != np.float32 or X.shape[1] <= distances.FEW_COLUMNS or is_traced(kernel, X):
        return
    parts = jax.tree.leaves(kernel, lambda part: isinstance(part, Stationary))
    scales = [np.asarray(part.lengthscale) for part in parts if isinstance(part, Stationary)]
    for lengthscale in [None] if kernel is None else scales:
        check_distances(X, lengthscale, source)


def counts_columns(kernel: KernelLike | None) -> bool:
    """Whether it may treat each column in a way of its own."""
    if isinstance(kernel, _Pair):
        return counts_columns(kernel.left) or counts_columns(kernel.right)
    if isinstance(kernel, Stationary):
        return np.size(kernel.lengthscale) > 1
    return not isinstance(kernel, Linear | Polynomial | Constant | None)


def as_kernel(kernel: KernelLike | None, X: Float[AnyArray, "n p"] | None = None) -> Kernel:
    """Any function of two points as a `Kernel`, checked against X."""
    if isinstance(kernel, type) or not callable(kernel):
        raise InputError(
            "kernel must be a function of two points, such as rk.kernels.Gaussian(1.0); "
            f"got {kernel!r}."
        )
    checked = kernel if isinstance(kernel, Kernel) else CustomKernel(as_pytree(kernel))
    if X is not None:
        checked.check_rows(X)
    return checked
