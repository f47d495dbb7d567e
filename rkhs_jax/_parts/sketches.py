"""Sketches, and a user's function as one."""

import abc
from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from .._core import linalg
from .._core.callables import as_pytree
from .._core.checks import as_count, as_key, as_matrix, as_parameter, numeric, require
from .._core.device import require_memory
from .._core.draws import Count, in_rows, shuffled
from .._core.errors import InputError
from .._core.padding import resized
from .._core.projections import DenseProjection, Hartley, Picked, Projection
from .._core.types import AnyArray, KernelLike, SketchLike
from . import kernels
from .kernels import Kernel

Key = PRNGKeyArray | None
_WRITTEN_OUT_ROWS = 2048  # Up to here, a product with the whole of S is as quick as an FFT.


class Sketch(eqx.Module):
    def __call__(
        self, key: Key, X: ArrayLike, kernel: KernelLike | None = None
    ) -> Float[Array, "m n"]:
        """The matrix S. Only `Pivoted` looks at the kernel, which defaults as in the models."""
        X = as_matrix(X)
        self.check(key, X)
        if kernel is None:
            kernel = kernels.Gaussian(kernels.median_distance(X))
        return self.draw(key, X, kernels.as_kernel(kernel, X), len(X)).matrix(len(X), X.dtype)

    def check(self, key: Key, X: Float[AnyArray, "n p"]) -> None:
        shape, n = self.shape_for(key, X), len(X)
        if len(shape) != 2 or shape[1] != n or not 1 <= shape[0] <= n:
            raise InputError(
                f"A sketch of {n} rows must have shape (m, {n}), with m at most {n}; got {shape}."
            )

    @abc.abstractmethod
    def shape_for(self, key: Key, X: Float[AnyArray, "n p"]) -> tuple[int, ...]:
        """m, and how many rows of X become centres."""

    @abc.abstractmethod
    def draw(self, key: Key, X: Float[Array, "size p"], kernel: Kernel, n: Count) -> Projection:
        """For the first n rows of X."""

    def padded(self, size: int) -> "Sketch | None":
        """The same sketch for an X that is padded to `size` rows, if there is one."""
        return self


class RandomSketch(Sketch):
    m: int = eqx.field(static=True)

    def __init__(self, m: int) -> None:
        self.m = as_count(m, "The sketch size m")

    def check(self, key: Key, X: AnyArray) -> None:
        if self.m > len(X):
            raise InputError(
                f"The sketch size is {self.m} but there are only {len(X)} rows to fit; "
                f"choose at most {len(X)}."
            )
        self._key(key)

    def _key(self, key: Key) -> PRNGKeyArray:
        return as_key(key, f"The {type(self).__name__} sketch")

    def shape_for(self, key: Key, X: AnyArray) -> tuple[int, int]:
        return self.m, len(X)

    def _rows(self, key: PRNGKeyArray, X: Array, n: Count) -> Int[Array, " m"]:
        return shuffled(key, len(X), n)[0, : self.m]


class Gaussian(RandomSketch):
    """Independent normal entries of variance 1 / m."""

    def draw(self, key: Key, X: Array, kernel: Kernel, n: Count) -> Projection:
        # Drawn in 32 bits, so that a key gives one sketch whether or not x64 is on.
        normal = partial(jax.random.normal, self._key(key), dtype=jnp.float32)
        entries = in_rows(normal, self.m, len(X), n)
        return DenseProjection(entries.astype(X.dtype) / self.m**0.5)


class Orthogonal(RandomSketch):
    """m random rows of a fast orthogonal transform, with random signs on its columns."""

    def draw(self, key: Key, X: Array, kernel: Kernel, n: Count) -> Projection:
        for_signs, for_rows = jax.random.split(self._key(key))
        heads = jax.random.uniform(for_signs, (len(X),), jnp.float32) < 0.5
        drawn = Hartley(jnp.where(heads, 1, -1).astype(X.dtype), self._rows(for_rows, X, n))
        return drawn.written_out(n) if isinstance(n, jax.Array) else drawn

    def padded(self, size: int) -> Sketch | None:
        return self if size <= _WRITTEN_OUT_ROWS else None


class Subsample(RandomSketch):
    """m rows drawn without replacement: the Nyström method."""

    def shape_for(self, key: Key, X: AnyArray) -> tuple[int, int]:
        return self.m, self.m

    def draw(self, key: Key, X: Array, kernel: Kernel, n: Count) -> Projection:
        return Picked(self._rows(self._key(key), X, n), self._scale(X, n))

    def _scale(self, X: Array, n: Count) -> Array:
        return jnp.sqrt(jnp.asarray(n, X.dtype) / self.m)


class Pivoted(Subsample):
    """m rows by randomly pivoted Cholesky (Chen, Epperly, Tropp and Webber).

    Each row is drawn in proportion to what the rows before it leave unexplained of k(x, x), so
    isolated rows are found. The scale is that of `Subsample`, which gives SᵀS the trace of I.
    """

    def check(self, key: Key, X: AnyArray) -> None:
        super().check(key, X)
        job = f"Pivoted({self.m}) on {len(X):,} rows"
        require_memory(2 * self.m * len(X), X, job, f"Use Subsample({self.m}).")

    def draw(self, key: Key, X: Array, kernel: Kernel, n: Count) -> Projection:
        diagonal = jax.vmap(kernel)(X, X).astype(X.dtype)
        # Once the kernel's rank is used up, this floor makes the unused rows equally likely.
        floor = jnp.maximum(linalg.eps(X) * diagonal.max(), jnp.finfo(X.dtype).tiny)

        def pivot(carry: tuple[Array, ...], draw: tuple[Array, Array]) -> tuple[Any, Array]:
            (factor, left, unused), (step, uniform) = carry, draw
            mass = jnp.cumsum(jnp.where(unused, jnp.maximum(left, floor), 0))
            row = jnp.argmax(unused & (mass >= uniform * mass[-1]))
            explained = linalg.dot(factor[:, row], factor)
            column = kernel.unchecked_gram(X, X[row][None])[:, 0] - explained
            column = linalg.divide(column, linalg.sqrt(column[row] * (column[row] > 10 * floor)))
            return (factor.at[step].set(column), left - column**2, unused.at[row].set(False)), row

        start = jnp.zeros((self.m, len(X)), X.dtype), diagonal, jnp.arange(len(X)) < n
        draws = jnp.arange(self.m), jax.random.uniform(self._key(key), (self.m,), jnp.float32)
        return Picked(jax.lax.scan(pivot, start, draws)[1], self._scale(X, n))


class Rows(Sketch):
    """The given rows as centres: S holds those rows of the identity."""

    indices: Int[Array, " m"]

    def __init__(self, indices: Any) -> None:
        self.indices = numeric(indices, "indices")
        if self.indices.ndim != 1 or not self.indices.size or self.indices.dtype.kind not in "iu":
            raise InputError(
                "Rows takes a 1-D array of row numbers; "
                f"got shape {self.indices.shape} and dtype {self.indices.dtype}."
            )

    def check(self, key: Key, X: AnyArray) -> None:
        n = len(X)
        require(self.indices, lambda i: (-n <= i) & (i < n), f"Rows must index X's {n} rows")

    def shape_for(self, key: Key, X: AnyArray) -> tuple[int, int]:
        return len(self.indices), len(self.indices)

    def draw(self, key: Key, X: Array, kernel: Kernel, n: Count) -> Projection:
        return Picked(jnp.where(self.indices < 0, self.indices + n, self.indices), 1.0)


class Matrix(Sketch):
    """The given matrix, of shape (m, n), as it is."""

    S: Float[Array, "m n"]

    def __init__(self, S: Any) -> None:
        self.S = as_parameter(S)
        require(self.S, np.isfinite, "The sketch matrix must be finite")

    def shape_for(self, key: Key, X: AnyArray) -> tuple[int, ...]:
        return self.S.shape

    def draw(self, key: Key, X: Array, kernel: Kernel, n: Count) -> Projection:
        return DenseProjection(jnp.asarray(self.S, X.dtype))

    def padded(self, size: int) -> Sketch:
        return eqx.tree_at(lambda sketch: sketch.S, self, resized(self.S, None, size))


class _CustomSketch(Sketch):
    function: Callable[[Any, Array], Array]

    def shape_for(self, key: Key, X: AnyArray) -> tuple[int, ...]:
        as_key(key, "A sketch function")
        return jax.eval_shape(self.function, key, X).shape

    def draw(self, key: Key, X: Array, kernel: Kernel, n: Count) -> Projection:
        return DenseProjection(jnp.asarray(self.function(key, X), X.dtype))

    def padded(self, size: int) -> None:
        return None


def as_sketch(sketch: SketchLike | str | None, key: Key, X: Float[AnyArray, "n p"]) -> Sketch:
    """Any function `(key, X) -> S` as a sketch, checked against X."""
    if isinstance(sketch, type) or not callable(sketch):
        raise InputError(
            "sketch must be a function (key, X) -> S, such as rk.sketches.Gaussian(30); "
            f"got {sketch!r}."
        )
    checked = sketch if isinstance(sketch, Sketch) else _CustomSketch(as_pytree(sketch))
    checked.check(key, X)
    return checked


def describe(sketch: SketchLike | str | None) -> str | None:
    if isinstance(sketch, RandomSketch):
        return f"{type(sketch).__name__}({sketch.m})"
    return None if sketch is None else "given"
