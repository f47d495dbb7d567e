"""Products at full precision, and arithmetic that is safe at zero."""

import itertools
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from . import xp
from .device import routes
from .errors import InputError

_STRIP, _SLAB = 120, 500  # Columns and rows of the thinnest products that still run at full speed.


def dot(a: Array, b: Array) -> Array:
    """`a @ b`."""
    if xp.on_host(a, b):
        return a @ b
    if jnp.result_type(a, b) == jnp.float64 or min(a.ndim, b.ndim) > 1:
        return jnp.matmul(a, b, precision=_precision(a, b))
    on_cpu, elsewhere = (partial(jnp.matmul, precision=p) for p in ("default", "highest"))
    return jax.lax.platform_dependent(a, b, cpu=on_cpu, default=elsewhere)


@jax.custom_jvp
def own_products(A: Float[Array, "n p"]) -> Float[Array, "n n"]:
    """A Aᵀ. By symmetry its derivative takes one product, and not two."""
    return dot(A, A.T)


own_products.defjvps(lambda tangent, _, A: (half := dot(tangent, A.T)) + half.T)


def einsum(subscripts: str, *operands: Array) -> Array:
    if xp.on_host(operands):
        return np.einsum(subscripts, *operands)
    return jnp.einsum(subscripts, *operands, precision=_precision(*operands))


def _precision(*operands: Array) -> str:
    """By default a GPU rounds float32 operands to 10 bits.

    Asking for the highest costs a CPU too: it then multiplies by a vector five times as slowly.
    """
    return "default" if jnp.result_type(*operands) == jnp.float64 else "highest"


def cross_product(A: Float[Array, "n p"]) -> Float[Array, "p p"]:
    """AᵀA. On a CPU a large one is formed below the diagonal only, which XLA would not do."""
    n, p = A.shape
    if xp.on_host(A) or not routes(A).host_lapack or p < 4 * _STRIP or n < _SLAB:
        return dot(A.T, A)
    edges = np.linspace(0, p, min(p // _STRIP, 8) + 1).astype(int)

    def strips(rows: Array) -> list[Array]:
        columns = rows.T
        return [dot(columns[a:b], columns[:b].T) for a, b in itertools.pairwise(edges)]

    def add_slab(slab: Array, total: list[Array]) -> list[Array]:
        rows = jax.lax.dynamic_slice_in_dim(A, slab * _SLAB, _SLAB)
        return jax.tree.map(jnp.add, total, strips(rows))

    total = jax.lax.fori_loop(0, n // _SLAB, add_slab, strips(A[n - n % _SLAB :]))
    lower = jnp.tril(jnp.vstack([jnp.pad(s, ((0, 0), (0, p - s.shape[1]))) for s in total]))
    return lower + jnp.tril(lower, -1).T


def sparse_sum(used: Bool[Array, " terms"], term: Callable[[Array], Array]) -> Array:
    """The sum of `term(i)` where `used`, in a time that goes by how many are. For a CPU."""

    def note(index: Array, noted: tuple[Array, Array]) -> tuple[Array, Array]:
        places, count = noted
        places = jax.lax.dynamic_update_index_in_dim(places, jnp.int32(index), count, 0)
        return places, count + used[index]

    zero, none = np.int32(0), jnp.zeros_like(used, jnp.int32)
    places, count = jax.lax.fori_loop(zero, np.int32(len(used)), note, (none, zero))
    start = jnp.zeros_like(term(places[0]))
    return jax.lax.fori_loop(zero, count, lambda i, total: total + term(places[i]), start)


def eigh(A: Float[Array, "n n"]) -> tuple[Float[Array, " n"], Float[Array, "n n"]]:
    """The eigenvalues and eigenvectors of a matrix that is known to be symmetric."""
    is_huge = A.size * A.dtype.itemsize >= 2**31
    if is_huge and jax.__version_info__ < (0, 8, 1) and not routes(A).host_lapack:
        raise InputError(
            f"On a GPU, JAX {jax.__version__} cannot decompose a matrix of {len(A):,} rows. "
            "Upgrade to 0.8.1 or later, give one lam and not a grid, or use a sketch."
        )
    return jnp.linalg.eigh(A, symmetrize_input=False)


def above_rounding(spectrum: Float[Array, " r"], size: int = 1) -> Bool[Array, " r"]:
    """Which singular values of a matrix with `size` rows or columns can be told from zero."""
    return spectrum > max(8, size**0.5) * eps(spectrum) * spectrum.max()


def eps(array: Array | np.ndarray) -> float:
    return float(np.finfo(array.dtype).eps)


def all_finite(*arrays: Array) -> Bool[Array, ""]:
    return xp.array([xp.isfinite(array).all() for array in arrays]).all()


def divide(top: Array | float, bottom: Array) -> Array:
    """`top / bottom`, and 0 where `bottom` is 0, with finite derivatives there."""
    is_plain = type(bottom) is np.float64 and bool(bottom)  # The commonest case, and the quickest.
    if is_plain or (xp.on_host(bottom) and np.count_nonzero(bottom) == np.size(bottom)):
        return top / bottom
    zero = bottom == 0
    return xp.where(zero, 0, top / xp.where(zero, 1, bottom))


def sqrt(square: Array) -> Array:
    """A square root that is 0, with derivative 0, where `square` is not positive."""
    if xp.on_host(square):
        return xp.sqrt(xp.maximum(square, 0))
    zero = square <= 0
    return xp.where(zero, 0, xp.sqrt(xp.where(zero, 1, square)))


def softplus(x: Array) -> Array:
    """log(1 + eˣ). NumPy's own `logaddexp` takes five times as long."""
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x))) if xp.on_host(x) else jnp.logaddexp(0, x)  # pyright: ignore[reportReturnType]


def sigmoids(x: Array) -> tuple[Array, Array]:
    """Of x and of −x, each with all its digits."""
    if not xp.on_host(x):
        return jnp.exp(-softplus(-x)), jnp.exp(-softplus(x))
    with np.errstate(over="ignore", divide="ignore"):
        odds = xp.exp(x)
        return 1 / (1 + 1 / odds), 1 / (1 + odds)


def log_sum_exp(x: Array, axis: int) -> Array:
    top = xp.stop_gradient(x.max(axis, keepdims=True))
    return xp.log(xp.exp(x - top).sum(axis)) + top.squeeze(axis)


def softmax(x: Float[Array, "... k"]) -> Float[Array, "... k"]:
    terms = xp.exp(x - xp.stop_gradient(x.max(-1, keepdims=True)))
    return terms / terms.sum(-1, keepdims=True)


def centred(X: Float[Array, "n ..."]) -> Float[Array, "n ..."]:
    """X less its typical row. A constant column is exactly 0."""
    return X - typical_row(X)


def typical_row(X: Float[Array, "n ..."]) -> Float[Array, "..."]:
    """Tukey's median of three medians of three rows. Unlike a mean, it ignores a few huge cells."""
    rows = xp.stop_gradient(X[np.linspace(0, len(X) - 1, 9).round().astype(int)])
    for _ in range(2):
        a, b, c = xp.split(rows, 3)
        rows = xp.maximum(xp.minimum(a, b), xp.minimum(xp.maximum(a, b), c))
    return rows[0]
